"""Serves one session, from its joining to its leaving."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError, from_system
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.sandbox.protocol import control, runs
from sandgate.sandbox.protocol.events import CheckEnded
from sandgate.sandbox.protocol.relay import ControlCommand
from sandgate.sandbox.protocol.runs import Outcome
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.start.requester import ClientReporter
from sandgate.sandbox.supervisor.clients.activity import ActivityReports
from sandgate.sandbox.supervisor.clients.agent_runs import AgentRuns
from sandgate.sandbox.supervisor.clients.checkpoints import CheckpointRequests
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.clients.readiness import Readiness
from sandgate.sandbox.supervisor.clients.session_end import SessionEnder
from sandgate.sandbox.supervisor.clients.sessions import Client, ClientSession, Sessions
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.sandbox.supervisor.reload.steps import PublishStep
from sandgate.sandbox.supervisor.watchers.sync_group import SyncGroup

_GOES_ON = control.Left(Outcome(), goes_on=True)


class SessionHost(Struct):
    describe: Callable[[], control.SandboxInfo]
    plan: StartPlan
    readiness: Readiness
    sessions: Sessions
    commands: Commands
    agent_runs: AgentRuns
    session_ender: SessionEnder
    config: ConfigReloader
    live_keys: LiveKeys
    budget: Budget
    publishing: PublishStep
    syncs: SyncGroup
    checkpoints: CheckpointRequests
    reports: ActivityReports
    lifetime: Lifetime
    events: Events

    async def _check_again(self) -> None:
        """Give a joining client what a start would: checked settings, and a sync of the clone."""
        await self.config.reload()
        if isinstance(self.config.problem, UsageError):
            raise self.config.problem
        await self.syncs.before_command()

    @contextmanager
    def _tracing(self, client: Client) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def send(line: logs.Line) -> None:
            self.lifetime.spawn(client.send(control.Trace(line.time, line.text)))

        def send_from_any_thread(line: logs.Line) -> None:
            loop.call_soon_threadsafe(send, line)

        with logs.listening(send_from_any_thread):
            yield

    async def _choose_model(self, request: control.BeginRun) -> None:
        """Set the sandbox up for the run's provider and model, and prove that its key can be had."""
        other = self.sessions.recorder
        if other and (other.run.provider, other.run.model) != (request.provider, request.model):
            raise runs.already_running(other.run, self.plan.ws.flag)
        await self.config.choose_model(request.provider, request.model)
        key, agent = self.config.model_key, self.plan.agent
        is_named = request.provider or self.config.settings.provider
        try:
            if key:
                self.budget.expect_calls()
                await self.live_keys.require_value(key)
        except SandgateError as error:
            if is_named or not (agent and agent.mixes_providers):
                raise
            self.events.warn(error.summary)

    async def _handle_request(
        self, session: ClientSession, request: control.SessionRequest
    ) -> control.Reply | None:
        match request:
            case control.SendSignal(number):
                await self.commands.send_control(ControlCommand.signal(session.name, number))
                return None
            case control.Resize(rows, columns):
                session.size = rows, columns
                await self.commands.send_control(ControlCommand.resize(session.name, rows, columns))
                return None
            case control.Hold():
                self.sessions.hold()
            case control.SkipSetup():
                await self.readiness.skip_setup(session)
                return None
            case control.Answer():
                session.answers.put(request)
                return None
            case control.DropAtEnd(database):
                session.database = database
            case control.OpenCallback(port):
                session.callback_port = port
                self.publishing.callbacks.add(port)
                await self.config.reload({})
                if self.config.problem:
                    raise self.config.problem
            case control.BeginRun():
                await self._choose_model(request)
                await self.checkpoints.before_users_prompt(request.as_run(self.plan.spec.name).task)
                await self.agent_runs.begin(session, request)
            case control.ReportStep():
                await self.reports.from_editor(session, request)
            case control.EndCheck(agent, passed):
                self.events.publish(CheckEnded(agent, passed))
        return control.Done()

    def _requester(
        self, client: Client, session: ClientSession, join: control.Join
    ) -> ClientReporter:
        """The way for a step of the start, on a worker thread, to reach this session's user."""
        loop = asyncio.get_running_loop()

        def send(reply: control.Reply) -> None:
            asyncio.run_coroutine_threadsafe(client.send_without_timeout(reply), loop).result()

        def receive() -> control.Answer:
            answer = session.answers.get()
            if not answer:
                raise SandgateError("the command has ended")
            return answer

        return ClientReporter(send, receive, join)

    async def _reply_later(self, client: Client, step: Awaitable[control.Reply]) -> None:
        """Reply once a slow step has ended.

        This runs as a separate task, so that the session can still read the client's answers to
        questions, and notice if the client leaves.
        """
        try:
            reply = await step
        except SandgateError as error:
            reply = control.Failure.of(error)
        except OSError as error:
            reply = control.Failure.of(from_system(error))
        await client.send_without_timeout(reply)

    async def _serve_requests(
        self, client: Client, session: ClientSession, join: control.Join
    ) -> int | None:
        """Returns the exit code that the client leaves with."""
        requester = self._requester(client, session, join)
        while True:
            request: control.SessionRequest = await client.receive(control.SessionRequest)
            match request:
                case control.Leave(code):
                    return code
                case control.GetReady(purpose):
                    readying = self.readiness.get_ready(session, purpose, requester)
                    self.lifetime.spawn(self._reply_later(client, readying))
                    continue
                case control.RunSetup():
                    setting_up = self.readiness.run_setup(session, requester)
                    self.lifetime.spawn(self._reply_later(client, setting_up))
                    continue
            try:
                reply = await self._handle_request(session, request)
            except SandgateError as error:
                reply = control.Failure.of(error)
            if reply:
                await client.send(reply)

    async def _see_client_leave(
        self, client: Client, session: ClientSession, code: int | None
    ) -> None:
        if session.client is not client:  # Another client has taken the session over.
            return
        if code is None and session.goes_on:
            session.hand_to(None)
            self.agent_runs.leave_unattended(session)
            await client.send(_GOES_ON)
            return
        if code is None and session.run and session.run.in_editor:
            code = 0  # Editors kill an agent that they no longer need.
        screen = session.screen
        session.exit_code = screen.exit_code if screen and code is None else code
        await self.session_ender.dismiss(session)

    def _take_over(self, client: Client) -> ClientSession | None:
        """Give `client` a session that has a lasting command, preferring one with no client."""
        lasting = (session for session in self.sessions if session.goes_on)
        session = min(lasting, key=lambda found: found.client is not None, default=None)
        if session:
            if session.client:
                self.lifetime.spawn(session.client.send(_GOES_ON))
            session.hand_to(client)
        return session

    async def serve(self, client: Client, request: control.Join, *, is_first: bool) -> None:
        await self.lifetime.ready.wait()
        if not is_first and not self.lifetime.is_ending:
            await self._check_again()
        if self.lifetime.is_ending:
            await self.lifetime.closed.wait()
            await client.send(control.Left(Outcome(ended=self.lifetime.ending.result())))
            return
        taken = self._take_over(client) if request.take_over else None
        session, info = taken or ClientSession(client), self.describe()
        info.session, info.taken_over = session.name, session.run
        if is_first:
            # The first client had no session yet when the start's warnings were published.
            info.warnings += self.events.recent_warnings()
            session.is_first = self.sessions.first_has_joined = True
        with self._tracing(client) if request.verbose else nullcontext():
            if not taken:
                self.sessions.add(session)
            code = None
            try:
                await client.send(info)
                code = await self._serve_requests(client, session, request)
            finally:
                session.answers.put(None)
                await self._see_client_leave(client, session, code)
