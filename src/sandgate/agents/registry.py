"""Finds an agent by its name."""

from __future__ import annotations

import importlib

from sandgate.agents.base import Agent
from sandgate.agents.custom import Custom
from sandgate.config.schema import Settings
from sandgate.errors import UsageError

# Each is a module of this package, which has the agent as `AGENT`.
_NAMES = ["claude", "codex", "opencode", "gemini"]
BUILT_IN: dict[str, Agent] = {
    name: importlib.import_module(f"sandgate.agents.{name}").AGENT for name in _NAMES
}


def known(settings: Settings) -> dict[str, Agent]:
    return BUILT_IN | {name: Custom(name, found) for name, found in settings.agents.items()}


def get(settings: Settings, name: str | None) -> Agent:
    agents = known(settings)
    name = name or settings.default_agent
    agent = agents.get(name) or agents.get(name.lower())
    if not agent:
        raise UsageError(
            f"there is no agent called '{name.lower()}'",
            f"use one of {', '.join(agents)}, or define it under `agents` in the settings",
        )
    return agent
