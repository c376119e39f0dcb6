"""Finds an agent by its name."""

from __future__ import annotations

import importlib

from sandgate.agents.base import Agent
from sandgate.agents.custom import Custom
from sandgate.base.errors import UsageError
from sandgate.base.text import nearest
from sandgate.config.schema import Settings

# Each name is a module of this package, which defines its agent as `AGENT`.
_NAMES = ["claude", "codex", "opencode", "gemini", "copilot", "pi", "qwen"]
BUILT_IN: dict[str, Agent] = {
    name: importlib.import_module(f"sandgate.agents.{name}").AGENT for name in _NAMES
}


def known(settings: Settings) -> dict[str, Agent]:
    return BUILT_IN | {name: Custom(name, found) for name, found in settings.agents.items()}


def to_set_up(settings: Settings, agent: Agent | None) -> list[Agent]:
    """The agents to set up in a sandbox that is started for `agent`.

    They are `agent` itself, and every built-in agent that the settings do not redefine.
    """
    built_in = [found for name, found in BUILT_IN.items() if name not in settings.agents]
    return [*built_in, *([agent] if agent else [])]


def get(settings: Settings, name: str | None) -> Agent:
    """The agent called `name`, in any letter case, or the default agent if there is no name."""
    agents, wanted = known(settings), name or settings.default_agent
    in_any_case = {known_name.lower(): agent for known_name, agent in agents.items()}
    agent = agents.get(wanted) or in_any_case.get(wanted.lower())
    if agent:
        return agent
    close = nearest(wanted, agents)
    choices = f"use one of {', '.join(agents)}, or define it under `agents` in the settings"
    raise UsageError(
        f"there is no agent called '{wanted}'" + ("" if name else ", which `default_agent` names"),
        f"did you mean `{close}`?" if close else choices,
    )
