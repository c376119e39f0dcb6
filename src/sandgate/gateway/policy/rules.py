"""Gathers a workspace's network rules from presets, settings and the user's exceptions."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from sandgate import records
from sandgate.config.addresses import Forward, Publish, Rule, parse_host
from sandgate.config.load import Loaded
from sandgate.gateway.policy.hosts import Entry, Policy
from sandgate.workspace.model import Workspace

EXCEPTIONS = "network.json"
Port = Forward | Publish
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


def exception_files(ws: Workspace) -> dict[str, Path]:
    return {"global": ws.home.state / EXCEPTIONS, "workspace": ws.host / EXCEPTIONS}


def exceptions(file: Path, scope: str) -> list[Entry]:
    stored = records.read(file).get("exceptions", [])
    found = (Entry(**e | {"rule": Rule.parse(e["rule"]), "source": scope}) for e in stored)
    return [entry for entry in found if not entry.until or entry.until > time.time()]


def set_exception(file: Path, entry: Entry, *, remove: bool) -> bool:
    """Add or remove an exception. Returns whether there was one like it.

    An allow lifts the deny of the same rule. A deny leaves the allow, which outlives a timed one.
    """
    with records.edit(file) as record:
        before = exceptions(file, entry.source)
        lifted = {entry.action} if remove else {entry.action, "deny"}
        kept = [old for old in before if old.rule != entry.rule or old.action not in lifted]
        record["exceptions"] = [found.record() for found in (kept if remove else [*kept, entry])]
    return len(kept) < len(before)


def set_port(ws: Workspace, port: Port, *, remove: bool) -> Port | None:
    """Add or remove a forward or a published port. Returns the one that was there."""
    key = "forward" if isinstance(port, Forward) else "publish"
    with records.edit(ws.host / EXCEPTIONS) as record:
        before = record.setdefault(key, {}).pop(str(port.inside), None)
        if not remove:
            record[key][str(port.inside)] = str(port)
    return type(port).parse(before) if before else None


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
    for scope, file in exception_files(ws).items():
        entries += exceptions(file, scope)
    added = records.read(exception_files(ws)["workspace"])
    forwards = (*network.forward, *map(Forward.parse, added.get("forward", {}).values()))
    published = (*network.publish, *map(Publish.parse, added.get("publish", {}).values()))
    return NetworkRules(
        Policy(entries, is_open="open" in network.presets),
        {forward.inside: forward for forward in forwards},
        {port.inside: port for port in published},
    )
