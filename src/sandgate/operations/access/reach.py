"""What a workspace's sandbox can reach, worked out without the engine."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from msgspec import Struct, structs

from sandgate.agents import models, registry
from sandgate.agents.base import Agent
from sandgate.config.loaded import LoadedSettings
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import exceptions, rules
from sandgate.gateway.policy.exceptions import Port, WrittenRule
from sandgate.gateway.policy.hosts import OPEN
from sandgate.gateway.policy.rules import NetworkRules
from sandgate.sandbox.client import connection
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.start.facts import start_facts
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status_cache


class WrittenPort(Struct):
    rule: str
    source: str


class Reach(Struct):
    rules: list[WrittenRule]
    forward: list[WrittenPort]
    publish: list[WrittenPort]


def rules_of(ws: Workspace, loaded: LoadedSettings) -> NetworkRules:
    """The network rules for the running sandbox's agent, or else for the default agent."""
    running = status_cache.read(ws).sandbox if connection.is_supervised(ws) else None
    name = running.agent if running else loaded.settings.default_agent
    agent = registry.known(loaded.settings).get(name or "") or Agent()
    sources = start_facts(ws).sources
    run = runs.live(ws.paths)
    settings = (
        models.overridden(loaded.settings, run.provider, run.model) if run else loaded.settings
    )
    hosts = models.own_hosts(agent, keys.for_sandbox(ws, settings), settings)
    return rules.gather(ws, structs.replace(loaded, settings=settings), hosts, sources)


def _written(ports: Iterable[Port], in_settings: Collection[Port]) -> list[WrittenPort]:
    return [
        WrittenPort(str(port), "settings" if port in in_settings else "workspace") for port in ports
    ]


def describe(ws: Workspace, loaded: LoadedSettings) -> Reach:
    found, network = rules_of(ws, loaded), loaded.settings.network
    listed = [WrittenRule.of(entry) for entry in found.policy.entries]
    for file in (ws.home.network_exceptions, ws.paths.network_exceptions):
        added = exceptions.read(file)
        listed += (rule for rule in added.repositories if added.about_repository(rule.rule))
    if found.policy.is_open:
        listed.append(
            WrittenRule(
                "allow", "the public internet", OPEN, read_only=found.policy.open_is_read_only
            )
        )
    return Reach(
        rules=listed,
        forward=_written(found.forwards.values(), network.forward),
        publish=_written(found.published.values(), network.publish),
    )
