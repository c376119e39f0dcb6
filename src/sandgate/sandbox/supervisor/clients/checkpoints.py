"""Asks for a checkpoint before an agent's prompt or tool call, while the agent's hook waits."""

from __future__ import annotations

import asyncio
import base64
import json
import time
from collections.abc import Sequence

from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import MALFORMED
from sandgate.git import refs
from sandgate.git.commands import InsideGit
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.watchers.sync_loop import SyncLoop
from sandgate.workspace.checkpoints.thinning import Cause
from sandgate.workspace.sync import agent_report
from sandgate.workspace.sync.saving import CheckpointRequest

_TIMEOUT = 4  # A hook gives up after five seconds.


async def _with_sample(loop: SyncLoop, moment: CheckpointRequest) -> CheckpointRequest:
    """Take a sample of the agent's files, and attach it to `moment`.

    The hook waits only for this sample. The next sync takes it through the quarantine.
    """
    changes, known = loop.agent_changes, loop.sample
    if changes.is_live:
        found = json.loads(await changes.ask(known, _TIMEOUT) or "{}")
    else:
        inside = InsideGit(loop.commands, loop.ws.flag)
        found = await asyncio.to_thread(agent_report.call, loop.ws, inside, "freeze", known)
    if not refs.is_id(found["work"]):
        return moment
    pack = base64.b64decode(found["pack"])
    return structs.replace(moment, commit=found["work"], head=str(found["head"]), pack=pack)


async def _add(loop: SyncLoop, moment: CheckpointRequest) -> None:
    with logs.ignoring(SandgateError, OSError, KeyError, TypeError, *MALFORMED):
        async with asyncio.timeout(_TIMEOUT), loop.making_checkpoint:
            if await loop.has_agent_changed():
                moment = await _with_sample(loop, moment)
    loop.add_moment(moment)


class CheckpointRequests:
    def __init__(self, commands: Commands, loops: Sequence[SyncLoop]) -> None:
        self._commands, self._loops = commands, loops

    async def _make(self, cause: Cause, label: str) -> None:
        moment = CheckpointRequest(time.time(), cause, label)
        await asyncio.gather(*(_add(loop, moment) for loop in self._loops))

    async def before_users_prompt(self, text: str) -> None:
        """For a prompt that the host knows of itself. The agent may never call a hook."""
        await self._make("prompt", text)

    async def before_prompt(self, text: str) -> None:
        """Ask for a checkpoint before a prompt.

        Any program inside can claim that a prompt has come. So a prompt counts as the user's only
        if the user has pressed Enter since the previous prompt.
        """
        is_users, self._commands.has_pressed_enter = self._commands.has_pressed_enter, False
        await self._make("prompt" if is_users else "tool", text)

    async def before_tool(self, text: str) -> None:
        await self._make("tool", text)
