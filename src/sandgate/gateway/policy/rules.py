"""Gathers a workspace's network rules from presets, settings and the user's exceptions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from sandgate.config.addresses import Forward, Publish, Rule, parse_host
from sandgate.config.load import Loaded
from sandgate.gateway.policy import exceptions
from sandgate.gateway.policy.hosts import Entry, Policy
from sandgate.workspace.model import Workspace

_GITHUB = ("github.com", "*.github.com", "*.githubusercontent.com", "github.com:22")


class NetworkRules(NamedTuple):
    policy: Policy
    forwards: dict[int, Forward]
    published: dict[int, Publish]


def rule_for_url(url: str) -> Rule | None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    return Rule(parse_host(parts.hostname), parts.port)


def gather(
    ws: Workspace, loaded: Loaded, agent_hosts: Iterable[Rule], package_sources: Sequence[str]
) -> NetworkRules:
    network = loaded.settings.network
    presets = {
        "agent": agent_hosts,
        "packages": dict.fromkeys(filter(None, map(rule_for_url, package_sources))),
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
    forwards = (*network.forward, *map(Forward.parse, added.forward.values()))
    published = (*network.publish, *map(Publish.parse, added.publish.values()))
    return NetworkRules(
        Policy(entries, is_open="open" in network.presets),
        {forward.inside: forward for forward in forwards},
        {port.inside: port for port in published},
    )
