"""Installs a built-in agent on demand, when its command is typed in a sandbox that lacks it."""

from __future__ import annotations

import asyncio

from sandgate.base import background
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.gateway.transport.outbound import Refusal
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events

PATH = "_agents"  # The URL path that the broker serves this at. No key's name can start with "_".


class AgentFetcher:
    """The sandbox chooses only which agent. The user's settings give its source and version."""

    def __init__(self, plan: StartPlan, events: Events) -> None:
        self._plan = plan
        self._events = events
        self._one_at_a_time = asyncio.Lock()

    def _install(self, name: str) -> None:
        plan = self._plan
        addon = plan.recipe.agents[name]
        plan.backend.install_addon(plan.ws.home, plan.recipe, addon, Reporter(), name)

    async def fetch(self, name: str) -> None:
        if name not in self._plan.recipe.agents:
            raise Refusal(404, "Sandgate has no such agent")
        if self._plan.backend.endpoint.cluster:  # A pod's agents are built into its image.
            raise Refusal(409, f"this pod lacks {name}; on the host, run `sandgate up {name}`")
        async with self._one_at_a_time:
            try:
                await background.run(lambda: self._install(name))
            except SandgateError as error:
                # What the installer said may name the user's proxy, so it does not go inside.
                self._events.warn(error.summary)
                text = f"{name} could not be fetched; on the host, run `sandgate build {name}`"
                raise Refusal(502, text) from None
