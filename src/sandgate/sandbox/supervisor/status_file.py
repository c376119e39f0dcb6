"""Keeps the workspace's `status.json` current, so that `ls` needs no lock and no git."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.gateway.transport.ports import Publisher
from sandgate.git.commands import Runner
from sandgate.sandbox.protocol.events import (
    ActivityChanged,
    Event,
    HeadMoved,
    HostRequested,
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

_QUIET = 0.3  # A look right after each of many short commands would slow the next one down.


class StatusFile:
    def __init__(
        self,
        plan: StartPlan,
        runner: Runner,
        sync_loop: SyncLoop,
        sessions: Sessions,
        publisher: Publisher,
    ) -> None:
        self._ws = plan.ws
        self._runner = runner
        self._sync_loop = sync_loop
        self._sessions = sessions
        self._publisher = publisher
        agent = plan.agent.name if plan.agent else None
        self._sandbox = RunningSandbox(agent)
        self._status = CachedStatus(sandbox=self._sandbox)
        self._outdated_at = 0.0
        self._synced: object = None  # The stamp of the sync's record at the last look.
        self._cost = 0.0
        self._head_moved = asyncio.Event()  # A board should show that at once.

    def write(self) -> None:
        self._sandbox.commands = len(self._sessions)
        self._sandbox.published = self._publisher.ports
        status_cache.write(self._ws, self._status)

    def mark_outdated(self) -> None:
        self._outdated_at = time.monotonic()
        self._status.stamp = None
        self.write()

    def on_event(self, event: Event) -> None:
        if isinstance(event, HeadMoved):
            self._head_moved.set()
        if isinstance(event, SessionLeft | RunFinished | HeadMoved):
            self.mark_outdated()
        elif not isinstance(event, Warned | ActivityChanged | HostRequested):
            self.write()

    def _look(self) -> tuple[str, WorkspaceStatus]:
        with self._ws.lock(wait=False):
            began = time.monotonic()
            try:
                self._synced = stamps.of_file(self._ws.paths.sync_state)
                repo = AgentRepo(self._ws.reread(), self._runner)
                stamp = stamps.of_commits(repo.ws)
                return stamp, status.of(repo, unsaved.find(repo))
            finally:
                self._cost = time.monotonic() - began

    async def _look_between_syncs(self) -> tuple[str, WorkspaceStatus] | None:
        """None only if a command has the lock, and not our own sync."""
        with suppress(BlockingIOError):
            return await asyncio.to_thread(self._look)
        async with self._sync_loop.paused():
            tried_at = time.time()  # A reader who asks after this may find the lock free.
            with suppress(BlockingIOError):
                return await asyncio.to_thread(self._look)
        self._status.blocked_at = tried_at
        return None

    async def _refresh(self) -> None:
        began, published = time.monotonic(), self._status
        if not published.stamp:
            await self._sync_loop.catch_up()
        elif published.stamp != stamps.of_commits(self._ws):
            await self._sync_loop.before_command()
        try:
            seen = await self._look_between_syncs()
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
        with logs.ignoring(SandgateError):  # The look that follows reports it.
            self._ws = self._ws.reread()
        now = time.monotonic()
        is_current = self._status.stamp == stamps.of_commits(self._ws)
        has_synced = self._synced != stamps.of_file(self._ws.paths.sync_state)
        return (has_synced or not is_current) and now - self._outdated_at > _QUIET

    async def keep_current(self) -> None:
        while True:
            rest = 2 * self._cost
            await asyncio.sleep(rest)
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK - rest):
                    await self._head_moved.wait()
            if self._is_due() or self._head_moved.is_set():
                self._head_moved.clear()
                await self._refresh()
