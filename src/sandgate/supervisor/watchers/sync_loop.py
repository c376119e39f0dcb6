"""Keeps the clone and the agent's repository in step while the sandbox runs."""

from __future__ import annotations

import asyncio
import time
from contextlib import AbstractAsyncContextManager, suppress

from sandgate.errors import SandgateError
from sandgate.gateway.transport.link import together
from sandgate.git.commands import Runner
from sandgate.protocol import relay as messages
from sandgate.protocol.events import HeadMoved
from sandgate.supervisor.events import Events
from sandgate.supervisor.lifetime import TICK
from sandgate.supervisor.relay import Relay
from sandgate.supervisor.watchers.agent_changes import AgentChanges
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import checkout, syncing, volume
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.shared import ref_stamps
from sandgate.workspace.sync.state import SyncState

_LAST_SYNC_PATIENCE = 120
_LEAST_PAUSE = 1.5


def _cannot_sync(error: SandgateError | OSError) -> str:
    return f"cannot sync: {error.summary if isinstance(error, SandgateError) else error}"


class SyncLoop:
    """Its methods without `async` run git, and so run on a worker thread."""

    def __init__(
        self, ws: Workspace, runner: Runner, changes: AgentChanges, relay: Relay, events: Events
    ) -> None:
        self._ws = ws
        self._mirrored = ws.form == "mirrored"
        self._runner = runner
        self._relay = relay
        self._events = events
        self._loop = asyncio.get_running_loop()
        self._one_at_a_time = asyncio.Lock()
        self._synced_stamps: object = None
        self.head: str | None = None
        self._changes = changes
        self._is_behind = False  # The last sync left something to try again.
        self._has_news = False  # It has something to warn a command of.
        self._starts_in_step = False

    def _give_files(self, *, empty: bool) -> None:
        with self._ws.lock():
            if self._mirrored:
                volume.make_ready(self._ws, self._runner, empty=empty)
                repo = syncing.open_agent_repo(self._ws, self._runner)
                self._starts_in_step = syncing.is_as_it_ended(repo)
            state = SyncState(self._ws)
            state.unsynced, state.surveyed = self._mirrored, False
            state.save()
        self.head = state.agreed.commit

    def _stamps(self) -> object:
        """Of what the host can see by itself. Equal for as long as that has nothing to sync."""
        own = ref_stamps(self._ws.git_dir), checkout.interrupted(self._ws)
        return own if self._mirrored else (own, ref_stamps(self._ws.paths.agent_git))

    def _announce_head(self, repo: AgentRepo) -> None:
        if repo.state.agreed.commit != self.head:
            self.head = repo.state.agreed.commit
            self._loop.call_soon_threadsafe(self._events.publish, HeadMoved(self.head))

    def _warn_of_obstacle(self, repo: AgentRepo) -> None:
        """A command must not end in silence if its commits did not reach the clone."""
        error = syncing.obstacle(repo)
        if not error and repo.state.lagging:
            error = SandgateError(*repo.state.lagging)
        if error:
            self._events.warn_from_thread(_cannot_sync(error))

    def _sync(self, *, wait: bool, looks_inside: bool) -> None:
        stamps = self._stamps()
        looks_inside = looks_inside or (wait and (self._is_behind or self._has_news))
        if stamps == self._synced_stamps and not (self._mirrored and looks_inside):
            return
        self._is_behind = True
        with self._ws.lock(wait=wait):
            repo = syncing.sync(self._ws, self._runner)
        state = repo.state
        # While following is paused, the user's edits may go away at any moment.
        self._is_behind = bool(state.paused or state.lagging or state.blocked)
        self._has_news = bool(syncing.obstacle(repo))
        self._synced_stamps = None if state.lagging and not self._mirrored else stamps
        self._announce_head(repo)
        if wait:
            self._warn_of_obstacle(repo)

    def _last_sync(self) -> None:
        with self._ws.lock():
            ending_others = self._relay.tell(messages.EndOthers())
            asyncio.run_coroutine_threadsafe(ending_others, self._loop).result()
            repo = syncing.open_agent_repo(self._ws, self._runner)
            if self._mirrored or repo.needs_survey() or self._stamps() != self._synced_stamps:
                repo = syncing.sync(self._ws, self._runner, thorough=True)
            repo.state.unsynced, repo.state.surveyed = False, True
            repo.state.save()
        self._announce_head(repo)
        self._warn_of_obstacle(repo)

    async def give_files(self, *, empty: bool) -> None:
        """Before any command: give the sandbox its files, and note that it may now change them."""
        await asyncio.to_thread(self._give_files, empty=empty)

    async def sync(self, *, wait: bool = True, looks_inside: bool = True) -> None:
        """A failure is only a warning: it must not keep out the shell that would repair it."""
        try:
            async with self._one_at_a_time:
                await asyncio.to_thread(self._sync, wait=wait, looks_inside=looks_inside)
        except BlockingIOError:
            pass  # A command has the workspace, and syncs it itself.
        except (SandgateError, OSError) as error:
            self._events.warn(_cannot_sync(error))

    async def after_command(self) -> None:
        """Most short commands change nothing, and need not wait for a look at every file."""
        await self.sync(looks_inside=not await self._changes.are_all_seen())

    async def first_sync(self) -> None:
        """A mirrored one reads every file, so a start with nothing to move does not wait for it."""
        if not self._starts_in_step:
            await self.sync()

    def paused(self) -> AbstractAsyncContextManager[None]:
        """Entering it waits for a sync that is under way."""
        return self._one_at_a_time

    async def last_sync(self) -> None:
        try:
            async with asyncio.timeout(_LAST_SYNC_PATIENCE), self._one_at_a_time:
                await asyncio.to_thread(self._last_sync)
        except (SandgateError, OSError) as error:
            reason = str(error) or "it took too long"
            self._events.warn(f"the last sync failed; the next start repeats it: {reason}")

    async def _follow_shared(self) -> None:
        pause = TICK
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            await self.sync(wait=False)
            pause = min(10, max(TICK, 2 * (time.monotonic() - began)))

    async def _follow_mirrored(self) -> None:
        """A commit is fetched at once. Each look costs real work, so a large tree's files get fewer."""
        changes, files_due_at = self._changes, time.monotonic() + _LEAST_PAUSE
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(changes.refs.wait(), TICK)
            began = time.monotonic()
            may_differ = changes.files or not changes.is_live or self._is_behind
            looks_inside = changes.refs.is_set() or (may_differ and began > files_due_at)
            if looks_inside:
                changes.refs.clear()
                changes.files = False
            await self.sync(wait=False, looks_inside=looks_inside)
            cost = time.monotonic() - began
            if looks_inside:
                files_due_at = time.monotonic() + min(10, max(_LEAST_PAUSE, 10 * cost))
                await asyncio.sleep(min(cost, TICK))  # Commands need their turn at the lock.

    async def keep_synced(self) -> None:
        if self._mirrored:
            await together(self._changes.keep_listening(), self._follow_mirrored())
        else:
            await self._follow_shared()
