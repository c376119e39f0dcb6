"""Keeps the clone and the agent's repository in step while the sandbox runs."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from sandgate.base.errors import SandgateError
from sandgate.gateway.transport.link import together
from sandgate.git.commands import InsideGit, Runner
from sandgate.sandbox.protocol import control
from sandgate.sandbox.protocol.events import HeadMoved
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.watchers.agent_changes import FIRST_PAUSE, AgentChanges
from sandgate.sandbox.supervisor.watchers.clone_changes import CloneChanges
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report, obstacles, saving, syncing, volume
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.saving import CheckpointRequest
from sandgate.workspace.sync.state import Closed

_ANSWER_TIMEOUT = 0.1
# Seconds that a command waits for a sync. A sync that takes longer goes on in the background.
_BEFORE_COMMAND, AFTER_COMMAND = 3, 8
# How long to wait for a change before syncing anyway. Each pair is a least number of seconds, and a
# multiple of the time that the last sync took. The longer of the two counts.
_WHILE_WATCHED, _WHILE_POLLED = (30, 500), (0.5, 10)
# Seconds between two syncs, in which a waiting command can take the workspace's lock. Commands try
# the lock more often than this.
_TURN_FOR_COMMANDS = 0.03
_TIME_TO_START_A_HOOK = 0.04
_MOST_WAITING_MOMENTS = 30


class CommandRunner(Runner, Protocol):
    def open(self, request: control.Run) -> socket.socket: ...


def _cannot_sync(ws: Workspace, error: SandgateError | OSError) -> str:
    which = f" {ws.original.name}" if ws.lead else ""
    return f"cannot sync{which}: {error.summary if isinstance(error, SandgateError) else error}"


class SyncLoop:
    """Decides when to sync. The methods that take the workspace's lock run on a worker thread."""

    def __init__(
        self,
        ws: Workspace,
        commands: CommandRunner,
        shown: Callable[[], Sequence[str]],
        lifetime: Lifetime,
        events: Events,
    ) -> None:
        self.ws, self.commands, self._shown = ws, commands, shown
        self._lifetime, self._events = lifetime, events
        self._loop = asyncio.get_running_loop()
        self._one_at_a_time = asyncio.Lock()
        self.making_checkpoint = asyncio.Lock()
        self._due = asyncio.Event()
        self.agent_changes = AgentChanges(commands.open, self._note_agents_change)
        self._clone_changes = CloneChanges(ws.clone, self._note_users_change)
        # For each side: how many changes have been noticed, and how many of them a finished sync
        # has covered. A side needs a sync while the two numbers differ.
        self._agents_changes = self._agents_synced = 0
        self._users_changes = self._users_synced = 0
        self._moments: list[CheckpointRequest] = []
        self._problem = ""  # What keeps the agent's commits from the clone.
        self._last_sync_seconds = 0.0
        self.head: str | None = None
        self.sample = ""  # The latest sample of the agent's files that the host has.
        self._sample_after_last_command = ""

    def _note_agents_change(self) -> None:
        self._agents_changes += 1
        self._due.set()

    def _note_users_change(self) -> None:
        self._users_changes += 1
        self._due.set()

    def add_moment(self, moment: CheckpointRequest) -> None:
        """Queue a moment, which the next sync turns into a checkpoint."""
        if len(self._moments) < _MOST_WAITING_MOMENTS or moment.cause == "prompt":
            self._moments.append(moment)
        self._due.set()

    def _open(self) -> AgentRepo:
        repo = AgentRepo(self.ws.reread(), self.commands)
        repo.update(shown=repo.state.shown.but(paths=list(self._shown())))
        return repo

    def _note_outcome(self, repo: AgentRepo) -> None:
        self.sample, branches = repo.state.files.sample.commit, repo.state.branches
        error = obstacles.obstacle(repo)
        if not error and branches.agent_failure:
            error = branches.agent_failure.as_error()
        self._problem = _cannot_sync(self.ws, error) if error else ""
        if branches.agreed.commit != self.head:
            self.head = branches.agreed.commit
            self._loop.call_soon_threadsafe(self._events.publish, HeadMoved(self.head))

    def _give_files(self, *, is_empty: bool | None) -> bool:
        with self.ws.lock():
            if is_empty is None:
                is_empty = not InsideGit(self.commands, self.ws.flag).shell("ls -A | head -n 1")
            repo = self._open()
            was_in_step = not repo.state.may_hold_more
            volume.make_ready(repo, is_empty=is_empty)
            self.head, self.sample = (
                repo.state.branches.agreed.commit,
                repo.state.files.sample.commit,
            )
            return not was_in_step or syncing.has_clone_changed(repo)

    def _save_moments(self, repo: AgentRepo) -> None:
        while self._moments:
            saving.moment(repo, self._moments.pop(0))
        repo.save()

    def _sync(self, *, wait: bool, looks_inside: bool, looks_at_clone: bool) -> None:
        with self.ws.lock(wait=wait):
            began, repo = time.monotonic(), self._open()
            self._save_moments(repo)
            if looks_inside or (looks_at_clone and syncing.has_clone_changed(repo)):
                try:
                    syncing.run(repo)
                finally:
                    self._last_sync_seconds = time.monotonic() - began
        self._note_outcome(repo)

    def sync_thoroughly(self) -> None:
        """The last sync. The caller holds the workspace's lock, as for `close`."""
        repo = self._open()
        self._save_moments(repo)
        syncing.run(repo, thorough=True)

    def close(self, moment: CheckpointRequest) -> None:
        """After the last sync: make its checkpoint, and note that the volume holds nothing more."""
        repo = self._open()
        saving.moment(repo, moment)
        repo.update(volume=Closed())
        repo.save()
        self._note_outcome(repo)

    async def give_files(self, *, is_empty: bool | None) -> None:
        """Before any command: give the sandbox its files, and note that it may now change them."""
        if await asyncio.to_thread(self._give_files, is_empty=is_empty):
            self._note_agents_change()

    async def sync(self, *, wait: bool = True) -> None:
        """Sync, if either side has changed or a checkpoint is waiting.

        A failure is only a warning: it must not keep the user out of the shell that could fix it.
        """
        async with self._one_at_a_time:
            agents, users = self._agents_changes, self._users_changes
            looks_inside, looks_at_clone = (
                agents != self._agents_synced,
                users != self._users_synced,
            )
            if not (looks_inside or looks_at_clone or self._moments):
                return
            try:
                await asyncio.to_thread(
                    self._sync, wait=wait, looks_inside=looks_inside, looks_at_clone=looks_at_clone
                )
            except BlockingIOError:  # A command holds the workspace's lock.
                self._due.set()
                return
            except (SandgateError, OSError) as error:
                self._problem = _cannot_sync(self.ws, error)
                self._events.warn(self._problem)
            self._agents_synced, self._users_synced = agents, users

    async def _wait_up_to(self, seconds: float, work: Coroutine[Any, Any, None]) -> None:
        await asyncio.wait([self._lifetime.spawn(work)], timeout=seconds)

    async def has_agent_changed(self) -> bool:
        """Whether the agent has changed anything since the last sync. In doubt, True."""
        if await self.agent_changes.ask("", _ANSWER_TIMEOUT) is None:
            self._agents_changes += 1
        return self._agents_changes != self._agents_synced

    async def before_command(self) -> None:
        """Sync the user's changes, so that the command sees an edit that has just been saved."""
        if not await self._clone_changes.catch_up(_ANSWER_TIMEOUT):
            self._users_changes += 1
        if self._users_changes != self._users_synced:
            await self._wait_up_to(_BEFORE_COMMAND, self.sync())

    async def catch_up(self) -> None:
        """Sync only if the agent has changed something, which most short commands do not."""
        if await self.has_agent_changed():
            await self._wait_up_to(AFTER_COMMAND, self.sync())

    async def sync_agents_changes(self) -> None:
        if self._problem:
            self._agents_changes += 1
        if await self.has_agent_changed():
            await self.sync()

    async def checkpoint_if_changed(self, moment: CheckpointRequest) -> None:
        if self.sample != self._sample_after_last_command:
            self._sample_after_last_command = self.sample
            self.add_moment(moment)
            await self.sync()

    def warn_of_problem(self) -> None:
        if self._problem:
            self._events.warn(self._problem)

    async def first_sync(self) -> None:
        """The sync of a start. It returns at once if `give_files` found nothing to exchange."""
        await self.sync()
        self.warn_of_problem()

    def paused(self) -> AbstractAsyncContextManager[None]:
        """No sync runs inside this context. Entering it waits for a sync that is under way."""
        return self._one_at_a_time

    async def stop(self) -> None:
        """Wait for a sync that is under way. Only the last sync may follow."""
        await self._one_at_a_time.acquire()

    async def _wait_until_due(self) -> None:
        """Wait for a change, or for the time to sync anyway.

        A watcher can miss a change, and the agent can kill or mislead the watcher inside.
        """
        is_watched = self.agent_changes.is_live and self._clone_changes.is_live
        least, multiple = _WHILE_WATCHED if is_watched and not self._problem else _WHILE_POLLED
        try:
            await asyncio.wait_for(self._due.wait(), max(least, multiple * self._last_sync_seconds))
        except TimeoutError:
            self._agents_changes += 1
        self._due.clear()

    async def _let_hook_go_first(self) -> None:
        """After a change by the agent, let its next hook take a sample before the sync starts.

        The next tool call may follow a write at once, and a sync would slow that call's hook down.
        """
        if (
            self._agents_changes != self._agents_synced
            and self._users_changes == self._users_synced
        ):
            await asyncio.sleep(_TIME_TO_START_A_HOOK)
            async with self.making_checkpoint:
                pass

    async def _follow(self) -> None:
        """Sync after each change.

        While changes keep coming, as in a build, the pauses grow longer.
        """
        in_a_row = 0
        await asyncio.sleep(FIRST_PAUSE)
        while True:
            await self._wait_until_due()
            await self._let_hook_go_first()
            began = time.monotonic()
            await self.sync(wait=False)
            in_a_row = in_a_row + 1 if self._due.is_set() else 0
            rest = min(4, max(0, in_a_row - 3) / 2) * (time.monotonic() - began)
            await asyncio.sleep(min(10, _TURN_FOR_COMMANDS + rest))

    async def keep_synced(self) -> None:
        env = agent_report.own_git(self.ws, InsideGit(self.commands, self.ws.flag)).env
        await together(
            self.agent_changes.keep_listening(env, self._shown),
            self._clone_changes.keep_listening(),
            self._follow(),
        )
