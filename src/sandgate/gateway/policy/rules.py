"""Gathers a workspace's network rules from presets, settings and the user's exceptions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import Struct, structs

from sandgate.config.addresses import OWN_PORTS, Forward, Publish, Rule, as_address, rule_for_url
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import ceilings
from sandgate.config.schema import Registries, Settings
from sandgate.gateway.credentials import keys
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.policy import connected_apps, exceptions
from sandgate.gateway.policy.hosts import Action, HostRule, Policy, names_covering
from sandgate.workspace.model import Workspace

Port = TypeVar("Port", Forward, Publish)
_GITHUB = ("github.com", "*.github.com", "*.githubusercontent.com", "github.com:22")
_NOT_PROXIED = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
# Where npm, pnpm, Yarn, Bun and Deno ask which of their packages have known flaws.
_AUDITS = tuple(
    f"/-/npm/v1/security/{end}" for end in ("advisories/bulk", "audits", "audits/quick")
)
_SKIP_PROXY = ("go", "maven")  # Go and Maven bypass the proxy for every loopback address.


class NetworkRules(Struct, frozen=True):
    policy: Policy
    forwards: dict[int, Forward]
    published: dict[int, Publish]


def _is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def forwarded_url(url: str) -> str:
    """The URL at which the sandbox reaches a mirror through a forward.

    This is for programs that bypass the proxy for every loopback address. Forwards listen on
    127.0.0.1, so any other loopback address in the URL is replaced by that one.
    """
    parts = urlsplit(url)
    if parts.port and parts.hostname != "localhost" and _is_loopback(parts.hostname or ""):
        return parts._replace(netloc=f"127.0.0.1:{parts.port}").geturl()
    return url


def _to_local_mirrors(mirrors: Registries, allowed: Collection[Rule]) -> Iterator[Forward]:
    """Forwards to the package mirrors that run on the host's loopback.

    Programs inside bypass the proxy for `localhost`, so without a forward they would reach the
    sandbox itself.
    """
    for name in ("npm", "python", "go", "cargo", "maven"):
        rule = rule_for_url(getattr(mirrors, name) or "")
        if rule in allowed and rule and rule.port and rule.port > 1023:
            is_local = rule.host in _NOT_PROXIED or (
                name in _SKIP_PROXY and _is_loopback(rule.host)
            )
            if is_local and rule.port not in OWN_PORTS:
                yield Forward(rule.port, rule.host, rule.port)


def _audits(package_sources: Sequence[str]) -> list[tuple[Rule, str]]:
    bases = ((rule_for_url(url), urlsplit(url).path.rstrip("/")) for url in package_sources)
    return [(rule, base + path) for rule, base in bases if rule for path in _AUDITS]


def _brokered_hosts(named: Iterable[Key]) -> set[str]:
    """The API hosts of the model providers whose keys are named.

    Presets leave these hosts out, since code inside could upload data there with a key of its own.
    """
    for_models = [key for key in named if key.built_in in keys.METERED]
    urls = (url for key in for_models for url in keys.METERED[key.built_in].own_hosts(key))
    return {urlsplit(url).netloc for url in urls}


def _expanded(
    action: Action,
    items: Iterable[Rule | str],
    presets: Mapping[str, list[Rule]],
    *,
    read_only: bool,
) -> Iterator[HostRule]:
    """Turns rules from the settings, and names of presets, into one HostRule for each host."""
    for item in items:
        source = "settings" if isinstance(item, Rule) else f"preset {item}"
        for rule in [item] if isinstance(item, Rule) else presets.get(item, ()):
            yield HostRule(action, rule, source, read_only=read_only)


def _permitted_rules(settings: Settings, entries: Iterable[HostRule]) -> Iterator[HostRule]:
    """The user's exceptions within the policy, which may be newer than they are."""
    for entry in entries:
        permits = partial(ceilings.permits_host, rule=entry.rule, read_only=entry.read_only)
        if entry.action != "allow" or all(map(permits, settings.ceilings)):
            yield entry
        elif entry.read_only:
            yield structs.replace(entry, action="restrict")


def _permitted_ports(settings: Settings, ports: Iterable[Port]) -> list[Port]:
    return [
        port
        for port in ports
        if all(ceilings.permits_port(ceiling, port) for ceiling in settings.ceilings)
    ]


def gather(
    ws: Workspace,
    loaded: LoadedSettings,
    agent_hosts: Iterable[Rule],
    package_sources: Sequence[str],
) -> NetworkRules:
    """Builds the workspace's policy, forwards and published ports."""
    network = loaded.settings.network
    named = keys.for_sandbox(ws, loaded.settings)
    brokered, chosen = _brokered_hosts(named.values()), (*network.presets, *network.read_only)
    package_sources = [*package_sources, *loaded.trial_registries]
    registries = dict.fromkeys(filter(None, map(rule_for_url, package_sources)))
    presets = {
        "agent": [rule for rule in agent_hosts if rule.host not in brokered],
        "packages": list(registries),
        "github": [Rule.parse(text) for text in _GITHUB],
    }
    unrestricted = [name for name in network.presets if name not in network.read_only]
    entries = [
        *_expanded("allow", network.read_only, presets, read_only=True),
        *_expanded("restrict", loaded.untrusted_read_only, presets, read_only=True),
        *_expanded(
            "allow", [name for name in unrestricted if name != "packages"], presets, read_only=False
        ),
    ]
    if any(rule.host == connected_apps.COPILOTS_HOSTS for rule in presets["agent"]):
        entries = [
            structs.replace(
                entry, for_copilot=entry.source == "preset agent" and "github" in entry.rule.host
            )
            for entry in entries
        ]
    if "packages" in unrestricted:
        downloads = _expanded("allow", ["packages"], presets, read_only=True)
        entries += (structs.replace(entry, is_default=True) for entry in downloads)
    for key in named.values():
        for rule in () if key.revoked else key.hosts:
            entries.append(HostRule("allow", Rule(rule.host, rule.port or 443), key.rule))
    entries += [HostRule("allow", rule, "settings") for rule in network.allow]
    for ceiling in loaded.settings.ceilings:
        source = f"the policy {ceiling.path}"
        entries += [HostRule("deny", rule, source) for rule in ceiling.values.network.deny]
    denied = {entry.rule for entry in entries if entry.action == "deny"}
    entries += [HostRule("deny", rule, "settings") for rule in network.deny if rule not in denied]
    added = exceptions.read(ws.paths.network_exceptions)
    by_command = [*exceptions.read(ws.home.network_exceptions).in_force(), *added.in_force()]
    entries += _permitted_rules(loaded.settings, by_command)
    if "packages" not in chosen:  # Taking the preset away must not open a registry to writing.
        allows = [entry for entry in entries if entry.action == "allow"]
        covered = (
            rule
            for rule in registries
            if any(
                e.rule.host in names_covering(rule.host) and not e.lifts_default_of(rule.host)
                for e in allows
            )
        )
        entries += (
            HostRule("restrict", rule, "a package registry", read_only=True, is_default=True)
            for rule in covered
        )
    reachable = registries if "packages" in chosen else ()
    to_mirrors = _to_local_mirrors(loaded.settings.image.registries, reachable)
    more_forwards = _permitted_ports(loaded.settings, map(Forward.parse, added.forward.values()))
    more_published = _permitted_ports(loaded.settings, map(Publish.parse, added.publish.values()))
    forwards = (*to_mirrors, *network.forward, *more_forwards)
    published = (*network.publish, *more_published)
    return NetworkRules(
        Policy(
            entries,
            is_open="open" in chosen,
            open_is_read_only="open" in (*network.read_only, *loaded.untrusted_read_only),
            brokered=brokered,
            audits=_audits(package_sources),
            ceilings=loaded.settings.ceilings,
        ),
        {forward.inside: forward for forward in forwards},
        {port.inside: port for port in published},
    )
