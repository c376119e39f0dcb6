"""Keeps the workspace's `status.json` current, so that `ls` needs no lock and no git."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.gateway.transport.ports import Publisher
from sandgate.sandbox.protocol.events import (
    ActivityChanged,
    Event,
    HeadMoved,
    HostRequested,
    PortsChanged,
    RunFinished,
    SessionLeft,
    Warned,
)
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.clients.sessions import Sessions
from sandgate.sandbox.supervisor.lifetime import TICK
from sandgate.sandbox.supervisor.watchers.sync_loop import SyncLoop
from sandgate.workspace import stamps
from sandgate.workspace.review import status, status_cache, unsaved
from sandgate.workspace.review.status import WorkspaceStatus
from sandgate.workspace.review.status_cache import CachedStatus, RunningSandbox
from sandgate.workspace.sync.agent_repo import AgentRepo

# Seconds to wait before working out an outdated status. Doing so right after each of many short
# commands would slow the next command down.
_REFRESH_DELAY = 0.3


class StatusFile:
    def __init__(
        self,
        plan: StartPlan,
        sync_loop: SyncLoop,
        sessions: Sessions,
        publisher: Publisher,
    ) -> None:
        self._ws = sync_loop.ws
        self._runner = sync_loop.commands
        self._sync_loop = sync_loop
        self._sessions = sessions
        self._publisher = publisher
        agent = plan.agent.name if plan.agent else None
        self._sandbox = RunningSandbox(agent)
        self._status = CachedStatus(sandbox=self._sandbox)
        self._outdated_at = 0.0
        # The stamp of the sync's record when the status was last worked out.
        self._sync_stamp: object = None
        self._seconds_to_compute = 0.0
        self._head_moved = asyncio.Event()  # `sandgate board` should show a new commit at once.

    def write(self) -> None:
        self._sandbox.commands = len(self._sessions)
        self._sandbox.published = self._publisher.ports
        status_cache.write(self._ws, self._status)

    def mark_outdated(self) -> None:
        self._outdated_at = time.monotonic()
        self._status.stamp = None
        self.write()

    def on_event(self, event: Event) -> None:
        if isinstance(event, PortsChanged):
            self._sandbox.listening = event.listening
            self._sandbox.wanted_from_host = event.wanted_from_host
        if isinstance(event, HeadMoved):
            self._head_moved.set()
        if isinstance(event, SessionLeft | RunFinished | HeadMoved):
            self.mark_outdated()
        elif not isinstance(event, Warned | ActivityChanged | HostRequested):
            self.write()

    def _compute_status(self) -> tuple[str, WorkspaceStatus]:
        with self._ws.lock(wait=False):
            began = time.monotonic()
            try:
                self._sync_stamp = stamps.of_file(self._ws.paths.sync_state)
                repo = AgentRepo(self._ws.reread(), self._runner)
                stamp = stamps.of_commits(repo.ws)
                return stamp, status.of(repo, unsaved.find(repo).files)
            finally:
                self._seconds_to_compute = time.monotonic() - began

    async def _compute_between_syncs(self) -> tuple[str, WorkspaceStatus] | None:
        """Work out the status. None if a command holds the workspace's lock.

        If the supervisor's own sync holds the lock, this waits for that sync and tries again.
        """
        with suppress(BlockingIOError):
            return await asyncio.to_thread(self._compute_status)
        async with self._sync_loop.paused():
            # Taken before the try, since the lock may be free again for a reader who asks later.
            tried_at = time.time()
            with suppress(BlockingIOError):
                return await asyncio.to_thread(self._compute_status)
        self._status.blocked_at = tried_at
        return None

    async def _refresh(self) -> None:
        began, published = time.monotonic(), self._status
        if not published.stamp:
            await self._sync_loop.catch_up()
        elif published.stamp != stamps.of_commits(self._ws):
            await self._sync_loop.before_command()
        try:
            seen = await self._compute_between_syncs()
            if not seen:
                self.write()
                return
            stamp, published.work = seen
            published.problem = None
        except (SandgateError, OSError) as error:
            stamp = stamps.of_commits(self._ws)
            published.problem = error.summary if isinstance(error, SandgateError) else str(error)
        published.stamp = stamp if self._outdated_at < began else None
        self.write()

    def _is_due(self) -> bool:
        with logs.ignoring(SandgateError):  # The refresh that follows reports the error.
            self._ws = self._ws.reread()
        now = time.monotonic()
        is_current = self._status.stamp == stamps.of_commits(self._ws)
        has_synced = self._sync_stamp != stamps.of_file(self._ws.paths.sync_state)
        return (has_synced or not is_current) and now - self._outdated_at > _REFRESH_DELAY

    async def keep_current(self) -> None:
        while True:
            rest = 2 * self._seconds_to_compute
            await asyncio.sleep(rest)
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK - rest):
                    await self._head_moved.wait()
            if self._is_due() or self._head_moved.is_set():
                self._head_moved.clear()
                await self._refresh()
