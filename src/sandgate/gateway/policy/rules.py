"""Gathers a workspace's network rules from presets, settings and the user's exceptions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from sandgate.config.addresses import OWN_PORTS, Forward, Publish, Rule, as_address, parse_host
from sandgate.config.load import Loaded
from sandgate.config.schema import Registries
from sandgate.gateway.policy import exceptions
from sandgate.gateway.policy.hosts import Entry, Policy
from sandgate.workspace.model import Workspace

_GITHUB = ("github.com", "*.github.com", "*.githubusercontent.com", "github.com:22")
_NOT_PROXIED = ("localhost", "127.0.0.1", "::1")
_SKIP_PROXY = ("go", "maven")  # Their programs use no proxy for any loopback address.


class NetworkRules(NamedTuple):
    policy: Policy
    forwards: dict[int, Forward]
    published: dict[int, Publish]


def rule_for_url(url: str) -> Rule | None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    return Rule(parse_host(parts.hostname), parts.port)


def _is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def by_forward(url: str) -> str:
    """The address inside of a mirror, for a program that uses no proxy for any loopback address."""
    parts = urlsplit(url)
    if parts.port and parts.hostname != "localhost" and _is_loopback(parts.hostname or ""):
        return parts._replace(netloc=f"127.0.0.1:{parts.port}").geturl()
    return url


def _to_local_mirrors(mirrors: Registries, allowed: Collection[Rule]) -> Iterator[Forward]:
    """Programs inside take `localhost` for the sandbox itself, and go there with no proxy."""
    for name in ("npm", "python", "go", "cargo", "maven"):
        rule = rule_for_url(getattr(mirrors, name) or "")
        if rule in allowed and rule and rule.port and rule.port > 1023:
            is_local = rule.host in _NOT_PROXIED or (
                name in _SKIP_PROXY and _is_loopback(rule.host)
            )
            if is_local and rule.port not in OWN_PORTS:
                yield Forward(rule.port, rule.host, rule.port)


def gather(
    ws: Workspace, loaded: Loaded, agent_hosts: Iterable[Rule], package_sources: Sequence[str]
) -> NetworkRules:
    network = loaded.settings.network
    registries = dict.fromkeys(filter(None, map(rule_for_url, package_sources)))
    presets = {
        "agent": agent_hosts,
        "packages": registries,
        "github": map(Rule.parse, _GITHUB),
    }
    entries = [
        Entry("allow", rule, f"preset {name}")
        for name in network.presets
        for rule in presets.get(name, ())
    ]
    entries += [Entry("allow", rule, "settings") for rule in network.allow]
    entries += [Entry("deny", rule, "settings") for rule in network.deny]
    added = exceptions.read(ws.paths.network_exceptions)
    entries += exceptions.read(ws.home.network_exceptions).in_force()
    entries += added.in_force()
    reachable = registries if "packages" in network.presets else ()
    to_mirrors = _to_local_mirrors(loaded.settings.image.registries, reachable)
    forwards = (*to_mirrors, *network.forward, *map(Forward.parse, added.forward.values()))
    published = (*network.publish, *map(Publish.parse, added.publish.values()))
    return NetworkRules(
        Policy(entries, is_open="open" in network.presets),
        {forward.inside: forward for forward in forwards},
        {port.inside: port for port in published},
    )
