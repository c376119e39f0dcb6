"""The proxy that the host itself must use, as on a company network. The gateway chains to it."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from sandgate.base.errors import UsageError
from sandgate.config.addresses import join_port
from sandgate.gateway.transport.link import Link


class Parent(Struct, frozen=True):
    host: str
    port: int
    header: bytes  # The Proxy-Authorization header line, or nothing if the proxy needs no login.

    async def tunnel(self, link: Link, host: str, port: int) -> None:
        target = join_port(host, port).encode()
        await link.write(
            b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n" % (target, target, self.header)
        )
        status = (await link.read_until(b"\r\n\r\n", 1 << 16)).split(b"\r\n")[0]
        if status.split()[1:2] != [b"200"]:
            raise OSError(f"the upstream proxy answered {status[9:60].decode('latin-1')}")


class ParentProxies:
    def __init__(self, environment: Mapping[str, str]) -> None:
        def setting(name: str) -> str:
            return environment.get(name) or environment.get(name.upper(), "")

        self._skip = setting("no_proxy")
        names = {True: "http_proxy", False: "https_proxy"}
        self._parents = {plain: self._parse(name, setting(name)) for plain, name in names.items()}

    @staticmethod
    def _parse(name: str, url: str) -> Parent | None:
        if not url:
            return None
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            header = b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(login)
            return Parent(parts.hostname, parts.port or 80, header if parts.username else b"")
        except ValueError:
            raise UsageError(
                f"{name.upper()} does not name an http:// proxy, the only kind Sandgate chains to",
                "correct it, or unset it for this command",
            ) from None

    def parent_for(self, host: str, port: int, *, plain_http: bool) -> Parent | None:
        parent = self._parents[plain_http]
        if not parent or host in ("localhost", "127.0.0.1", "::1"):
            return None
        # urllib.request is slow to load, and only users behind a proxy need it.
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        return None if proxy_bypass_environment(f"{host}:{port}", {"no": self._skip}) else parent
