"""Syncs all of a sandbox's repositories: its workspace's, and those of the members."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any

from sandgate.base.errors import SandgateError
from sandgate.gateway.transport.link import together
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.watchers.sync_loop import AFTER_COMMAND, CommandRunner, SyncLoop
from sandgate.workspace.model import Workspace, lock_all
from sandgate.workspace.sync import volume
from sandgate.workspace.sync.saving import CheckpointRequest

_LAST_SYNC_TIMEOUT = 120


class SyncGroup:
    """Their checkpoints get one time, by which a rewind finds those that belong together."""

    def __init__(
        self,
        ws: Workspace,
        runner_for: Callable[[Workspace], CommandRunner],
        shown: Callable[[Workspace], Sequence[str]],
        relay: Relay,
        lifetime: Lifetime,
        events: Events,
    ) -> None:
        self._ws, self._runner = ws, runner_for(ws)
        self._relay, self._lifetime, self._events = relay, lifetime, events
        self._event_loop = asyncio.get_running_loop()
        self.loops = [
            SyncLoop(each, runner_for(each), partial(shown, each), lifetime, events)
            for each in ws.repositories()
        ]

    @property
    def heads(self) -> dict[str, str | None]:
        return {loop.ws.slug: loop.head for loop in self.loops}

    async def _each(self, step: Callable[[SyncLoop], Coroutine[Any, Any, None]]) -> None:
        await asyncio.gather(*map(step, self.loops))

    async def give_files(self, *, is_empty: bool) -> None:
        """`is_empty` is about the first repository. The relay has not looked at the others."""
        lead, *members = self.loops
        await lead.give_files(is_empty=is_empty)
        if len(self._ws.members) > len(members):
            await asyncio.to_thread(volume.delete_former_members, self._ws, self._runner)
        await asyncio.gather(*(member.give_files(is_empty=None) for member in members))

    async def first_sync(self) -> None:
        await self._each(SyncLoop.first_sync)

    async def before_command(self) -> None:
        await self._each(SyncLoop.before_command)

    async def keep_synced(self) -> None:
        await together(*(loop.keep_synced() for loop in self.loops))

    async def _checkpoint_command(self, label: str) -> None:
        await self._each(SyncLoop.sync_agents_changes)
        moment = CheckpointRequest(time.time(), "command", label)
        await self._each(lambda loop: loop.checkpoint_if_changed(moment))

    def _warn_of_problems(self) -> None:
        for loop in self.loops:
            loop.warn_of_problem()

    async def after_command(self, label: str) -> None:
        """Sync and make a checkpoint. Warns if the command's commits did not reach a clone."""
        checkpointing = self._lifetime.spawn(self._checkpoint_command(label))
        await asyncio.wait([checkpointing], timeout=AFTER_COMMAND)
        self._warn_of_problems()

    def _warn_of_last_sync(self, error: SandgateError | OSError) -> None:
        reason = str(error) or "it took too long"
        self._events.warn_from_thread(f"the last sync failed; the next start repeats it: {reason}")

    def _that_succeed(
        self, step: Callable[[SyncLoop], None], loops: Iterable[SyncLoop]
    ) -> list[SyncLoop]:
        """One repository's failure must not cost another its last sync."""
        succeeded = []
        for loop in loops:
            try:
                step(loop)
            except (SandgateError, OSError) as error:
                self._warn_of_last_sync(error)
            else:
                succeeded.append(loop)
        return succeeded

    def _last_sync(self, label: str) -> None:
        with lock_all(loop.ws for loop in self.loops):
            ending_others = self._relay.tell(messages.EndOthers())
            asyncio.run_coroutine_threadsafe(ending_others, self._event_loop).result()
            synced = self._that_succeed(SyncLoop.sync_thoroughly, self.loops)
            moment = CheckpointRequest(time.time(), "command", label)
            self._that_succeed(lambda loop: loop.close(moment), synced)

    async def last_sync(self, label: str) -> None:
        try:
            async with asyncio.timeout(_LAST_SYNC_TIMEOUT):
                for loop in self.loops:
                    await loop.stop()
                await asyncio.to_thread(self._last_sync, label)
        except (SandgateError, OSError) as error:
            self._warn_of_last_sync(error)
        else:
            self._warn_of_problems()
        await asyncio.sleep(0)  # Let the warnings out.
