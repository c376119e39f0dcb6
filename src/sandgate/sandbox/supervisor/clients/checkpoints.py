"""Asks for a checkpoint before an agent's prompt or tool call, while the agent's hook waits."""

from __future__ import annotations

import asyncio
import base64
import json
import time

from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import MALFORMED
from sandgate.git import refs
from sandgate.git.commands import InsideGit
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.watchers.sync_loop import SyncLoop
from sandgate.workspace.checkpoints.thinning import Cause
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report
from sandgate.workspace.sync.saving import CheckpointRequest

_TIMEOUT = 4  # A hook gives up after five seconds.


class CheckpointRequests:
    def __init__(self, ws: Workspace, commands: Commands, sync_loop: SyncLoop) -> None:
        self._ws, self._commands, self._sync_loop = ws, commands, sync_loop

    async def _with_sample(self, moment: CheckpointRequest) -> CheckpointRequest:
        """Take a sample of the agent's files, and attach it to `moment`.

        The hook waits only for this sample. The next sync takes it through the quarantine.
        """
        changes, known = self._sync_loop.agent_changes, self._sync_loop.sample
        if changes.is_live:
            found = json.loads(await changes.ask(known, _TIMEOUT) or "{}")
        else:
            inside = InsideGit(self._commands, self._ws.flag)
            found = await asyncio.to_thread(agent_report.call, self._ws, inside, "freeze", known)
        if not refs.is_id(found["work"]):
            return moment
        pack = base64.b64decode(found["pack"])
        return structs.replace(moment, commit=found["work"], head=str(found["head"]), pack=pack)

    async def _make(self, cause: Cause, label: str) -> None:
        moment = CheckpointRequest(time.time(), cause, label)
        with logs.ignoring(SandgateError, OSError, KeyError, TypeError, *MALFORMED):
            async with asyncio.timeout(_TIMEOUT), self._sync_loop.making_checkpoint:
                if await self._sync_loop.has_agent_changed():
                    moment = await self._with_sample(moment)
        self._sync_loop.add_moment(moment)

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
