"""Runs the follower, which keeps a project's copy of its profile's login and imports current.

When the agent renews the login, this has the keeper write it to the profile's store.
"""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from sandgate.base import background, logs
from sandgate.base.errors import SandgateError
from sandgate.sandbox.profiles import keeper
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events

# Seconds before each start of the follower. A short command is over by then. The pause also limits
# how often an agent can have the keeper's container started, by claiming a renewal.
_PAUSE = 0.5
_PAUSE_AFTER_FAILURE = 10
_TIMEOUT = 30


class SharedLogin:
    def __init__(
        self, plan: StartPlan, open_command: Callable[[control.Run], socket.socket], events: Events
    ) -> None:
        self._plan, self._open_command, self._events = plan, open_command, events
        self._loop = asyncio.get_running_loop()
        self._agent = plan.agent if plan.agent_storage and plan.agent_storage.has_store else None
        self._has_shared_renewal = True

    def _warn(self, problem: str) -> None:
        message = f"the profile's login or imports may be out of date here: {problem}"
        self._loop.call_soon_threadsafe(self._events.warn, message)

    def _follow(self, *, once: bool) -> None:
        assert self._agent and self._plan.agent_storage
        self._has_shared_renewal, has_renewal, stderr = False, False, b""
        with logs.ignoring(OSError, SandgateError, RuntimeError):
            with self._open_command(
                control.Run(keeper.follower_command(self._agent, once=once))
            ) as sock:
                for kind, body in frames.read(sock):
                    has_renewal |= kind == frames.STDOUT
                    stderr = (stderr + body)[-500:] if kind == frames.STDERR else stderr
            if stderr:
                self._warn(stderr.decode(errors="replace").strip().rpartition("\n")[2])
        if has_renewal:
            try:
                self._has_shared_renewal = self._plan.keeper().share_renewal(
                    self._plan.agent_storage.own
                )
            except SandgateError as error:
                self._warn(error.cause)

    async def catch_up(self) -> None:
        """Run the follower once. This is done before the first command, and after the last."""
        if self._agent:
            with suppress(TimeoutError):
                await asyncio.wait_for(background.run(lambda: self._follow(once=True)), _TIMEOUT)

    async def keep_following(self) -> None:
        await asyncio.sleep(_PAUSE)
        while self._agent:
            await background.run(lambda: self._follow(once=False))
            await asyncio.sleep(_PAUSE if self._has_shared_renewal else _PAUSE_AFTER_FAILURE)
