"""Parses and prints hosts, network rules, forwards and published ports."""

from __future__ import annotations

import ipaddress
import re
from urllib.parse import urlsplit

from msgspec import Struct

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# The C library reads names such as 127.1 and 0x7f000001 as addresses.
_NUMERIC = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)$")
WEB_PORTS = (80, 443)
HOSTNAME = "sandgate"  # The host name of every sandbox.
# Sandgate's own listeners on the sandbox's loopback.
PROXY_PORT, BROKER_PORT, MCP_PORT, DATABASE_PORT = OWN_PORTS = (7780, 7781, 7782, 7783)
HOST_MCP_PATH = "/host/"  # On MCP_PORT, the name of a server on the host follows this.
NAME_SERVER = "127.0.0.1"  # The relay answers look-ups there.
# A look-up may wait 25 seconds for the user to allow its name.
RESOLVER_OPTIONS = {"timeout": 6, "attempts": 5}
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def as_address(host: str) -> Address | None:
    if ":" not in host and not host[-1:].isdigit():
        return None
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_own_name(host: str) -> bool:
    """Whether `host` is a name that a server in the sandbox may print as its own address.

    The gateway must not connect to such a name, because on the host it would lead to the host.
    """
    address = as_address(host)
    if address:
        return int(address) < 1 << 24 and not address.is_loopback  # 0.0.0.0/8 and ::.
    return host == HOSTNAME or host.endswith(".localhost")


def is_private_enough(url: str) -> bool:
    """Whether a login may go to this URL: it is encrypted, or stays on this machine."""
    parts = urlsplit(url)
    address = as_address(parts.hostname or "")
    is_local = address.is_loopback if address else parts.hostname == "localhost"
    return parts.scheme == "https" or (parts.scheme == "http" and is_local)


def parse_host(text: str) -> str:
    """Checks a host name or address, and returns its canonical spelling."""
    if "%" not in text and (address := as_address(text.removeprefix("[").removesuffix("]"))):
        return str(address)
    name = (text if text.isascii() else text.encode("idna").decode()).lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name) or _NUMERIC.search(name):
        raise ValueError("write a host name or an address, such as example.com or 127.0.0.2")
    return name


def parse_port(text: str) -> int:
    text = text.strip()
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and 0 < int(text) < 65536):
        raise ValueError("a port is a number from 1 to 65535")
    return int(text)


def split_port(text: str) -> tuple[str, int | None]:
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]") or (":" in host and not host.endswith("]")):
        return text, None
    return host, parse_port(port)


def join_port(host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host else host
    return host if port is None else f"{host}:{port}"


class Rule(Struct, frozen=True):
    """A host, or `*.` and a domain, with an optional port."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Rule:
        text = text.strip()
        if "/" in text:
            raise ValueError("write a host with no scheme or path, such as example.com:8443")
        if text == "*":
            raise ValueError("to allow the whole public internet, add `open` to network.presets")
        host, port = split_port(text)
        if not host.startswith("*."):
            return cls(parse_host(host), port)
        domain = parse_host(host[2:])
        if as_address(domain):
            raise ValueError("a wildcard needs a domain, such as *.example.com")
        return cls(f"*.{domain}", port)

    def includes(self, other: Rule) -> bool:
        """Whether allowing this rule would allow every host and port that `other` does."""
        is_below = self.host[0] == "*" and other.host.endswith(self.host[1:])
        has_port = other.port == self.port or (not self.port and other.port in WEB_PORTS)
        return (is_below or self.host == other.host) and has_port

    def __str__(self) -> str:
        return join_port(self.host, self.port)


def rule_for_url(url: str) -> Rule | None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    return Rule(parse_host(parts.hostname), parts.port)


class Forward(Struct, frozen=True):
    """The sandbox's localhost:`inside` reaches `host`:`port`."""

    inside: int
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Forward:
        first, _, rest = text.strip().partition(":")
        inside = parse_port(first)
        if inside in OWN_PORTS:
            raise ValueError(f"Sandgate uses port {inside} inside; write OTHER:{inside}")
        if not rest or rest.isdigit():
            return cls(inside, "localhost", parse_port(rest or first))
        host, port = split_port(rest)
        if port is None:
            raise ValueError("write PORT, INSIDE:PORT or INSIDE:HOST:PORT")
        return cls(inside, parse_host(host), port)

    def __str__(self) -> str:
        return f"{self.inside}:{join_port(self.host, self.port)}"


class Publish(Struct, frozen=True):
    """A port on the host's localhost that leads to the sandbox's port `inside`.

    `outside` is the host's port. If it is None, any free port will do.
    """

    inside: int
    outside: int | None = None

    @classmethod
    def parse(cls, text: str) -> Publish:
        outside, colon, inside = text.rpartition(":")
        published = cls(parse_port(inside), parse_port(outside) if colon else None)
        if published.inside in OWN_PORTS:
            raise ValueError(f"port {published.inside} is Sandgate's own, and cannot be published")
        return published

    def __str__(self) -> str:
        return f"{self.outside}:{self.inside}" if self.outside else str(self.inside)
