"""What a workspace's sandbox can reach, worked out without the engine."""

from __future__ import annotations

from sandgate import records
from sandgate.config.load import Loaded
from sandgate.gateway.policy import rules
from sandgate.gateway.policy.hosts import OPEN, Entry
from sandgate.gateway.policy.rules import NetworkRules
from sandgate.records import Json
from sandgate.sandbox import agents
from sandgate.sandbox.control import Control
from sandgate.workspace.model import Workspace

FACTS = "facts.json"  # What the latest start learnt from the image and the engine.


def engine_ports(ws: Workspace) -> list[int]:
    return list(records.read(ws.host / FACTS).get("engine_ports", ()))


def rules_of(ws: Workspace, loaded: Loaded) -> NetworkRules:
    """For the running sandbox's agent, or else for the default one."""
    control = Control.of(ws)
    name = control.ask("status").get("agent") if control else loaded.settings.default_agent
    agent = agents.known(loaded.settings).get(name or "")
    sources = records.read(ws.host / FACTS).get("sources", ())
    return rules.gather(ws, loaded, agent.hosts if agent else (), sources)


def describe(ws: Workspace, loaded: Loaded) -> Json:
    found, network = rules_of(ws, loaded), loaded.settings.network
    listed = [entry.record() for entry in found.policy.entries]
    if found.policy.is_open:
        listed.append(
            dict.fromkeys(Entry._fields)
            | {"action": "allow", "rule": "the public internet", "source": OPEN}
        )
    ports = {
        "forward": (found.forwards.values(), network.forward),
        "publish": (found.published.values(), network.publish),
    }
    return {"rules": listed} | {
        kind: [{"rule": str(p), "source": "settings" if p in own else "workspace"} for p in every]
        for kind, (every, own) in ports.items()
    }
