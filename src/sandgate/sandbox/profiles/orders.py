"""What `container/commands/profiles` is told to do."""

from __future__ import annotations

import json

from sandgate.agents.base import Agent
from sandgate.base.container_paths import AGENT_VOLUME, PROFILE_STORE, PROGRAMS, PYTHON


def order(agent: Agent, task: str, **more: object) -> str:
    about_agent = {
        "login_fields": agent.login_fields,
        "renewed_logins": agent.renewed_logins,
        "logins_add_up": agent.logins_add_up,
        "credentials": agent.credentials,
        "imports": agent.imports,
        "conversations": agent.conversations,
        "traces": agent.traces,
    }
    places = {"store": PROFILE_STORE, "project": AGENT_VOLUME}
    return json.dumps({"task": task, **places, **about_agent, **more})


def following(agent: Agent, *, once: bool) -> list[str]:
    """A command for the sandbox. It prints something only if the agent has renewed the login."""
    task = "follow-once" if once else "follow"
    return [PYTHON, "-IS", f"{PROGRAMS}/profiles", order(agent, task)]
