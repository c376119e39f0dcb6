"""Ends a session: cleans up after it, syncs, records its run, and tells its client the outcome."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.base.paths import WorkspacePaths
from sandgate.config.addresses import join_port
from sandgate.gateway.transport.outbound import Outbound
from sandgate.sandbox.protocol import control
from sandgate.sandbox.protocol.events import RunFinished
from sandgate.sandbox.protocol.runs import Ending, Outcome, detached_output
from sandgate.sandbox.run_audit import RunAudit
from sandgate.sandbox.supervisor.clients.saved_system import SavedSystem
from sandgate.sandbox.supervisor.clients.sessions import ClientSession, Sessions
from sandgate.sandbox.supervisor.databases import DatabaseAccess
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.sandbox.supervisor.reload.steps import PublishStep
from sandgate.sandbox.supervisor.watchers.limits import EngineLimits
from sandgate.sandbox.supervisor.watchers.ports import PortWatch
from sandgate.sandbox.supervisor.watchers.sync_group import SyncGroup

_COLLECTING_TIMEOUT = 30


_LEAVE_TIMEOUT, _RECORD_TIMEOUT = 1, 10


class SessionEnder(Struct):
    paths: WorkspacePaths
    sessions: Sessions
    lifetime: Lifetime
    relay: Relay
    events: Events
    config: ConfigReloader
    publishing: PublishStep
    databases: DatabaseAccess
    engine_limits: EngineLimits
    ports: PortWatch
    system: SavedSystem
    syncs: SyncGroup
    outbound: Outbound
    audit: RunAudit
    collect_downloads: Callable[[], None]

    async def _keep_last_screen(self, session: ClientSession) -> None:
        """Save an agent's last screen as text, for `sandgate logs` to show."""
        screen, session.screen = session.screen, None
        if screen and session.recorder:
            text = await screen.text(*session.size)
            with logs.ignoring(OSError):
                detached_output(self.paths).append(f"{text}\n".encode(errors="replace"))

    async def _release(self, session: ClientSession) -> None:
        for task in list(session.commands):
            task.cancel()
        if session.callback_port:
            self.publishing.callbacks.discard(session.callback_port)
            with logs.ignoring(OSError):
                await self.config.reload({})
        if session.database:
            await self.databases.discard(session.database)

    async def _share_downloads(self, session: ClientSession) -> None:
        if self.lifetime.is_ending or not (session.tally.has_reached_any or self.outbound.live):
            return
        with logs.ignoring(SandgateError, OSError):  # The packages can be downloaded again.
            collecting = asyncio.to_thread(self.collect_downloads)
            await asyncio.wait_for(collecting, _COLLECTING_TIMEOUT)

    def _record(self, session: ClientSession, outcome: Outcome) -> None:
        code = SANDBOX_FAILED_EXIT if session.exit_code is None else session.exit_code
        code = outcome.ended.code if outcome.ended else code
        if session.audit_id:
            self.audit.end(session.audit_id, code)
        if not session.recorder:
            return
        session.recorder.finish(code, outcome, self.syncs.heads)
        self.events.publish(RunFinished(session.recorder.run.agent, code))

    async def dismiss(self, session: ClientSession) -> None:
        """End a session, and send its client the outcome.

        If the sandbox ends with this session, the reply follows the sandbox's last sync. Otherwise
        it follows an ordinary sync.
        """
        lifetime, sessions = self.lifetime, self.sessions
        await self._keep_last_screen(session)
        await self._release(session)
        await self._share_downloads(session)
        outcome = Outcome()
        outcome.problems, outcome.packages, _ = await asyncio.gather(
            self.engine_limits.newly_hit(), self.system.added_packages(), self.ports.add_to(outcome)
        )
        for problem in outcome.problems:
            self.events.note_limit(problem)
        if not lifetime.is_ending and (sessions.held or len(sessions) > 1):
            await self.syncs.after_command(session.command)
        if self.relay.closed.done():  # The container died, and the engine is being asked why.
            await asyncio.wait([lifetime.ending])
        if not sessions.held and len(sessions) == 1:
            lifetime.end(None)
        if lifetime.is_ending:
            await lifetime.closed.wait()
            outcome.ended = lifetime.ending.result()
        outcome.ended = outcome.ended or session.ending
        for connection in self.outbound.live:
            session.tally.add(connection.host, connection.port, "open")
            self.audit.note_host(join_port(connection.host, connection.port), is_refused=False)
        session.tally.copy_to(outcome)
        self._record(session, outcome)
        sessions.remove(session)
        if session.client:
            await asyncio.sleep(0)  # Let a pending notification reach the client first.
            await session.client.send(control.Left(outcome))

    async def dismiss_the_rest(self) -> None:
        """Once the sandbox has closed, tell the clients that remain why it ended."""
        # First give the sessions a moment to leave by themselves. One whose command has just ended
        # gets its full outcome from `dismiss`, which also finishes a detached run's record.
        waits_for_record = any(session.recorder and not session.client for session in self.sessions)
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECORD_TIMEOUT if waits_for_record else _LEAVE_TIMEOUT):
                await self.sessions.none_left.wait()
        outcome = Outcome(ended=self.lifetime.ending.result() or Ending("the sandbox ended"))
        for session in self.sessions:
            if session.client:
                await session.client.send(control.Left(outcome))
