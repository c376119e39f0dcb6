"""Begins an agent's run, and looks after an agent that has no terminal until it ends."""

from __future__ import annotations

import asyncio

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.logs import RotatingFile
from sandgate.sandbox.protocol import agenda, control, frames, runs
from sandgate.sandbox.protocol.events import RunStarted
from sandgate.sandbox.protocol.steps import step_log
from sandgate.sandbox.run_audit import RunAudit
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.clients import typist
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.clients.runs import RunRecorder
from sandgate.sandbox.supervisor.clients.session_end import SessionEnder
from sandgate.sandbox.supervisor.clients.sessions import ClientSession, Sessions, end_command
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader

_DETACHED_SIZE = (40, 120)  # Rows and columns, until a terminal attaches.


class AgentRuns(Struct):
    plan: StartPlan
    sessions: Sessions
    commands: Commands
    relay: Relay
    audit: RunAudit
    config: ConfigReloader
    session_ender: SessionEnder
    lifetime: Lifetime
    events: Events

    def _save_output(self, output: RotatingFile, data: bytes) -> None:
        try:
            output.append(data)
        except OSError as error:  # A full disk must not stop the agent.
            self.events.warn_from_thread(f"the agent's output is not being kept: {error.strerror}")

    def _run_and_save_output(self, session: ClientSession, argv: list[str], folder: str) -> None:
        output = runs.detached_output(self.plan.ws.paths)
        with self.commands.open(control.Run(argv, session=session.name, folder=folder)) as sock:
            frames.feed(sock, b"")
            for kind, body in frames.read(sock):
                if kind == frames.EXIT:
                    session.exit_code = frames.exit_code(body)
                else:
                    self._save_output(output, body)

    async def _run_detached(self, session: ClientSession, argv: list[str], folder: str) -> None:
        try:
            await asyncio.to_thread(self._run_and_save_output, session, argv, folder)
        finally:
            await self.session_ender.dismiss(session)

    async def _wait_unattended(self, session: ClientSession) -> None:
        assert session.screen
        await session.screen.resume()
        await session.screen.ended.wait()
        session.exit_code = session.screen.exit_code
        await self.session_ender.dismiss(session)

    def leave_unattended(self, session: ClientSession) -> None:
        """Let the command go on with no terminal, until it ends or a client takes it over."""
        session.waiter = self.lifetime.spawn(self._wait_unattended(session))

    async def _start_on_screen(self, session: ClientSession, argv: list[str], folder: str) -> None:
        variables = {"TERM": "xterm-256color"}
        request = control.Run(
            argv, variables, session=session.name, terminal=_DETACHED_SIZE, folder=folder
        )
        try:
            await self.commands.start_on_screen(request, session)
        except OSError:  # The sandbox has ended.
            self.lifetime.spawn(self.session_ender.dismiss(session))
        else:
            self.leave_unattended(session)

    def _new_record(self, session: ClientSession, request: control.BeginRun) -> runs.AgentRun:
        """The run's record. The logs begin afresh, unless it continues the latest run."""
        paths, run = self.plan.ws.paths, request.as_run(self.plan.spec.name)
        output = runs.detached_output(paths)
        earlier = runs.latest(paths) if request.follows_on else None
        if earlier:
            run.head, run.started, run.timeout = earlier.head, earlier.started, earlier.timeout
            run.member_heads |= earlier.member_heads
            run.problems = list(earlier.problems)
            if earlier.exit_code != 0:
                how = f"exited with {earlier.exit_code}" if earlier.finished else "was cut short"
                run.problems.append(f"an earlier turn {how}")
            session.tally.carry_on_from(earlier)
        else:
            step_log(paths).clear()
        if earlier:
            run.output_start = output.size()
        elif not request.keeps_output:
            output.clear()
        return run

    async def _end_at_timeout(self, session: ClientSession, run: runs.AgentRun) -> None:
        while run.seconds_left > 0:  # By the wall clock, which goes on while a laptop sleeps.
            await asyncio.sleep(min(run.seconds_left, 1))
            if not self.sessions.get(session.name):
                return
        if session.exit_code is None and not session.ending:
            session.ending = run.timed_out
            await end_command(session, self.relay)

    def _give_run(self, session: ClientSession, run: runs.AgentRun) -> None:
        settings = self.config.settings
        policies = [ceiling.path for ceiling in settings.ceilings]
        session.run = run
        session.audit_id = self.audit.begin(run, run.model or settings.model, policies)
        if run.timeout:
            self.lifetime.spawn(self._end_at_timeout(session, run))

    async def begin(self, session: ClientSession, request: control.BeginRun) -> None:
        """Record a new run, and start the agent if it is detached.

        A workspace has only one run record. While another run has it, only an agent on the user's
        terminal may start, and goes unrecorded.
        """
        argv, paths = request.detached_argv, self.plan.ws.paths
        other = self.sessions.recorder
        if other and (argv or not request.interactive):
            raise runs.already_running(other.run, self.plan.ws.flag)
        if other:
            self._give_run(session, request.as_run(self.plan.spec.name))
            return
        if request.prompt_id:
            due = agenda.read(paths).next_prompt
            if not due or due.id != request.prompt_id:
                raise SandgateError("the prompt was taken back before the agent had started")
        if argv:
            session = ClientSession(None)
            self.sessions.add(session)
        run = self._new_record(session, request)
        self._give_run(session, run)
        if request.interactive and self.plan.agent:
            session.tally.expected_refusals = list(self.plan.agent.startup_calls)
        session.recorder = RunRecorder(paths, run, session.tally, self.events.warn_of_lost_record)
        self.events.publish(RunStarted(run.agent, run.detached))
        if not request.has_hooks:  # No report will say that the agent has its prompt.
            session.recorder.note_prompt_taken()
        if request.interactive and not request.in_editor and self.plan.agent:
            self.lifetime.spawn(typist.keep_typing(paths, session, self.plan.agent.input_box))
        if argv and request.interactive:
            await self._start_on_screen(session, argv, request.folder)
        elif argv:
            self.lifetime.spawn(self._run_detached(session, argv, request.folder))
