"""Wires the supervisor's parts together, and takes the sandbox from its start to its end."""

from __future__ import annotations

import asyncio
import functools
import os
import signal
import threading
import time
from concurrent.futures import Future
from typing import Any

import uvloop

from sandgate.backends.base import Instance, StartProgress
from sandgate.base import logs
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.config.addresses import join_port
from sandgate.gateway.log import LogEntry, network_log
from sandgate.gateway.policy.gatekeeper import Gatekeeper
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.broker import Broker
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.outbound import Outbound
from sandgate.gateway.transport.parent_proxy import ParentProxies
from sandgate.gateway.transport.ports import Publisher
from sandgate.gateway.transport.router import Router
from sandgate.sandbox import reaper, run_audit
from sandgate.sandbox.protocol.control import (
    Notice,
    SandboxInfo,
)
from sandgate.sandbox.protocol.events import LoginExpired, SandboxEnded, SandboxStarted
from sandgate.sandbox.protocol.runs import STOPPED
from sandgate.sandbox.run_audit import RunAudit
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor import access_requests, agent_fetcher, inner_engine
from sandgate.sandbox.supervisor.clients import activity
from sandgate.sandbox.supervisor.clients.agent_runs import AgentRuns
from sandgate.sandbox.supervisor.clients.checkpoints import CheckpointRequests
from sandgate.sandbox.supervisor.clients.commands import Commands, CommandsIn
from sandgate.sandbox.supervisor.clients.control_server import ControlServer
from sandgate.sandbox.supervisor.clients.readiness import Readiness
from sandgate.sandbox.supervisor.clients.saved_system import SavedSystem
from sandgate.sandbox.supervisor.clients.session_end import SessionEnder
from sandgate.sandbox.supervisor.clients.session_host import SessionHost
from sandgate.sandbox.supervisor.clients.sessions import Sessions
from sandgate.sandbox.supervisor.container import Container
from sandgate.sandbox.supervisor.databases import DatabaseAccess
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.first_client import FirstClient
from sandgate.sandbox.supervisor.lifetime import TICK, Lifetime, report_bug
from sandgate.sandbox.supervisor.mcp_access import McpAccess
from sandgate.sandbox.supervisor.notifier import Notifier
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.reload import steps
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.sandbox.supervisor.spending import Spending
from sandgate.sandbox.supervisor.status_file import StatusFile
from sandgate.sandbox.supervisor.stay_awake import StayAwake
from sandgate.sandbox.supervisor.watchers import connections
from sandgate.sandbox.supervisor.watchers.free_space import FreeSpace
from sandgate.sandbox.supervisor.watchers.limits import DiskLimit, EngineLimits, TimeLimit
from sandgate.sandbox.supervisor.watchers.login import SharedLogin
from sandgate.sandbox.supervisor.watchers.ports import PortWatch
from sandgate.sandbox.supervisor.watchers.sync_group import SyncGroup
from sandgate.workspace.downloads import npm

# Seconds that a shell or a look waits for the first sync. The user may need the shell to end
# whatever holds the sync up.
_FIRST_SYNC_TIMEOUT = 10
_SLOW_START = 20


class Supervisor:
    def __init__(self, plan: StartPlan, starting: Future[Instance]) -> None:
        ws = plan.ws
        self._plan = plan
        self._lifetime = lifetime = Lifetime(ws)
        self._events = events = Events(ws.paths)
        self._sessions = sessions = Sessions(ws.paths, lifetime, events)
        self._audit = RunAudit(ws)
        # The network.
        gatekeeper = Gatekeeper()
        self._network_log = network_log(ws.paths)
        self._network_log.on_failure = events.warn_of_lost_record
        self._outbound = Outbound(
            gatekeeper, self._record_connection, ParentProxies(os.environ), ws.flag
        )
        self._relay = relay = Relay(lambda stream: router.serve(stream))
        self._spending = Spending(ws, sessions, relay, lifetime, events)
        self._requests = access_requests.AccessRequests(
            ws, self._outbound, sessions.expects_refusal, events
        )
        live_keys = LiveKeys(self._outbound, events.warn, self._on_expired_login)
        self._broker = Broker(
            self._outbound, self._spending.budget, events.warn, self._requests, live_keys
        )
        self._outbound.ask_user = self._requests.hold
        self._broker.own[access_requests.PATH] = self._requests.serve
        self._broker.own[agent_fetcher.PATH] = agent_fetcher.AgentFetcher(plan, events).fetch
        self._inner_engine = inner_engine.OnDemandEngine(plan, starting, events)
        self._broker.own[inner_engine.PATH] = self._inner_engine.serve
        router = Router(self._outbound, self._broker, events.warn)
        self._opener = router.opener
        self._publisher = Publisher(relay.dial, gatekeeper)
        self._databases = DatabaseAccess(ws, plan.loaded.settings, self._outbound, events)
        self._mcp = McpAccess(ws, self._databases, gatekeeper, self._record_mcp_call, events)
        self._container = Container(plan, starting, relay, events)

        # The settings. Steps that can take access away come first, so that a sandbox which does not
        # answer cannot delay them.
        sandbox_step = steps.SandboxStep(plan, relay, router, events.warn)
        self._commands = commands = Commands(plan, relay, sandbox_step, sessions, lifetime)
        publishing = steps.PublishStep(self._publisher)
        every_step: list[steps.ReloadStep] = [
            steps.KeysStep(ws.home, live_keys, self._spending.budget),
            steps.RulesStep(plan.engine_ports, gatekeeper, router),
            steps.OwnServersStep(self._databases, self._mcp, router),
            publishing,
            sandbox_step,
            steps.AuthorityStep(router.opener, commands),
        ]
        self._config = config = ConfigReloader(plan, every_step, events)

        # The watchers.
        self._syncs = syncs = SyncGroup(
            ws,
            functools.partial(CommandsIn, commands),
            lambda each: config.settings_of(each).show,
            relay,
            lifetime,
            events,
        )
        checkpoints = CheckpointRequests(commands, syncs.loops)
        reports = activity.ActivityReports(ws.paths, sessions, checkpoints, events)
        self._broker.own[activity.PATH] = reports.serve
        self._login = SharedLogin(plan, commands.open, events)
        self._ports = PortWatch(plan, relay, events)
        self._system = SavedSystem(relay, commands, events)
        self._free_space = FreeSpace(ws, commands, lifetime, events)
        self._time_limit = TimeLimit(config, lifetime, events)
        self._disk_limit = DiskLimit(ws, config, commands, self._inner_engine, lifetime, events)
        self._status_files = [
            StatusFile(plan, loop, sessions, self._publisher) for loop in syncs.loops
        ]

        # The clients.
        self._session_ender = SessionEnder(
            paths=ws.paths,
            sessions=sessions,
            lifetime=lifetime,
            relay=relay,
            events=events,
            config=config,
            publishing=publishing,
            databases=self._databases,
            engine_limits=EngineLimits(plan, relay),
            ports=self._ports,
            system=self._system,
            syncs=syncs,
            outbound=self._outbound,
            audit=self._audit,
            collect_downloads=functools.partial(npm.collect, ws, commands),
        )
        session_host = SessionHost(
            describe=self._describe,
            plan=plan,
            readiness=Readiness(plan, config, commands, sessions, self._system, self._ports),
            sessions=sessions,
            commands=commands,
            agent_runs=AgentRuns(
                plan,
                sessions,
                commands,
                relay,
                self._audit,
                config,
                self._session_ender,
                lifetime,
                events,
            ),
            session_ender=self._session_ender,
            config=config,
            live_keys=live_keys,
            budget=self._spending.budget,
            publishing=publishing,
            syncs=syncs,
            checkpoints=checkpoints,
            reports=reports,
            lifetime=lifetime,
            events=events,
        )
        self._server = ControlServer(
            ws=ws,
            describe=self._describe,
            ports=self._ports,
            after_users_command=self._mark_status_outdated,
            container=self._container,
            sessions=sessions,
            session_host=session_host,
            commands=commands,
            config=config,
            lifetime=lifetime,
        )
        events.subscribe(sessions.on_event)
        events.subscribe(config.on_event)
        for status_file in self._status_files:
            events.subscribe(status_file.on_event)
        events.subscribe(StayAwake(sessions).on_event)
        events.subscribe(Notifier(ws, config, sessions, events).on_event)

    def _mark_status_outdated(self) -> None:
        for status_file in self._status_files:
            status_file.mark_outdated()

    def _record_mcp_call(self, entry: LogEntry) -> None:
        self._network_log.append(entry)
        self._audit.note_host(f"mcp:{entry.host}", is_refused=entry.verdict == "denied")

    def _on_expired_login(self, error: SandgateError, *, is_news: bool) -> bool:
        self._events.warn(error.summary)
        if is_news:
            self._events.publish(LoginExpired(error.summary))
        return any(session.run for session in self._sessions)

    def _record_connection(self, entry: LogEntry, denial: Deny | None) -> None:
        plan = self._plan
        self._network_log.append(entry)
        self._requests.note_refusal(entry, denial)
        self._sessions.count(entry)
        if entry.verdict != "failed" or entry.sent:
            self._audit.note_host(
                join_port(entry.host, entry.port), is_refused=entry.verdict == "denied"
            )
        if denial and denial.reason is Reason.MODEL_LIMIT:
            self._spending.on_refusal(denial.rule)
        if denial and denial.reason in (Reason.MODEL_LIMIT, Reason.EGRESS_LIMIT):
            self._events.note_limit(denial.rule)
        warning = connections.warning_for(
            entry, denial, None if self._config.model_key else plan.agent, plan.ws.flag
        )
        if warning:
            self._events.warn(warning)

    def _describe(self) -> SandboxInfo:
        plan, settings = self._plan, self._config.settings
        return SandboxInfo(
            pid=os.getpid(),
            container=plan.spec.name,
            agent=plan.agent.name if plan.agent else None,
            other_profile=settings.profile != plan.loaded.settings.profile,
            held=self._sessions.held,
            commands=len(self._sessions),
            published=self._publisher.ports,
            listening=self._ports.listening,
            wanted_from_host=self._ports.on_host,
            warnings=self._config.warnings,
            start_in=settings.start_in,
            tools=[str(tool) for tool in plan.toolbox.tools],
            tools_asked_for=list(plan.toolbox.asked_for),
            missing_tools=list(plan.toolbox.missing),
            has_engine=bool(plan.engine),
            may_set_clipboard=settings.clipboard == "write",
            image_paste=plan.agent.image_paste if plan.agent else "",
            unmet=[*plan.unenforced, *self._config.awaiting_restart],
            policies=[ceiling.path for ceiling in settings.ceilings],
        )

    def _report_stray_failure(self, _: object, context: dict[str, Any]) -> None:
        """A bug in one connection's task is reported, and the others go on."""
        error = context.get("exception") or RuntimeError(context["message"])
        self._events.warn(report_bug(self._plan.ws, error).summary)

    async def _first_sync(self) -> None:
        syncing = self._lifetime.spawn(self._syncs.first_sync())
        either: list[asyncio.Future[Any]] = [syncing, self._lifetime.ending]
        timeout = _FIRST_SYNC_TIMEOUT if self._plan.purpose.tolerates_failures else None
        done, _ = await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            self._events.warn("the first sync is still under way")

    async def _report_slow_start(self, command: FirstClient, progress: StartProgress) -> None:
        """Tell the user what a slow start is waiting for.

        If the client goes away or the sandbox is stopped, tell the back end to give up the start.
        """
        began, reported = time.monotonic(), set[str]()
        while not self._lifetime.is_ending and not command.has_gone():
            await asyncio.sleep(TICK)
            waiting_for = progress.waiting_for
            is_news = waiting_for not in reported and (waiting_for or not reported)
            if is_news and time.monotonic() - began > _SLOW_START:
                reported.add(waiting_for)
                text = f"the engine is slow; still waiting for {waiting_for or 'the sandbox'}"
                command.send(Notice(text))
        progress.is_abandoned = True

    async def _start(self, command: FirstClient, progress: StartProgress) -> None:
        plan = self._plan
        self._server.open()
        slow_start_reporter = self._lifetime.spawn(self._report_slow_start(command, progress))
        self._lifetime.spawn(self._container.keep_pinging())
        try:
            if "packages" in plan.loaded.settings.network.presets:
                self._opener.prepare()  # This is slow, so do it while the container starts.
            prepared = await self._container.prepare(command.requester)
            slow_start_reporter.cancel()
            self._system.needs_restoring = prepared.has_saved_system
            logging_in = self._lifetime.spawn(self._login.catch_up())
            await self._config.apply_at_start()
            await self._syncs.give_files(is_empty=prepared.empty)
            agent = plan.agent.name if plan.agent else None
            self._events.publish(SandboxStarted(plan.spec.name, agent))
            self._container.has_files = True
            # Until `has_files` was set, no command could ask for a reload, so look for changes.
            await self._config.reload()
            await self._first_sync()
            run_audit.end_abandoned_runs(plan.ws)  # That sync has fetched their last commits.
            await self._inner_engine.test_once()
            await self._disk_limit.measure_start(prepared.started)
            await logging_in
            self._relay.is_starting = False
        except OSError as error:
            if not self._relay.closed.done():
                raise SandboxError(
                    f"the sandbox did not start: {error}", "run `sandgate doctor`"
                ) from None
            ending = self._container.why_closed()
            raise SandboxError(ending.cause, ending.hint) from None

    async def _serve(self, command: FirstClient) -> None:
        """Run the watchers and serve clients, until there is a reason for the sandbox to end."""
        lifetime = self._lifetime
        watchers = [
            lifetime.spawn(self._free_space.keep_watch()),
            lifetime.spawn(self._container.keep_isolated(lifetime)),
            lifetime.spawn(self._ports.keep_watch()),
            lifetime.spawn(self._time_limit.keep_watch()),
            lifetime.spawn(self._disk_limit.keep_watch()),
            lifetime.spawn(connections.keep_enforcing(self._outbound)),
            lifetime.spawn(self._syncs.keep_synced()),
            lifetime.spawn(self._config.keep_current()),
            lifetime.spawn(self._login.keep_following()),
            lifetime.spawn(self._databases.keep_expiring()),
            lifetime.spawn(self._audit.keep_recording_spending()),
            *(lifetime.spawn(each.keep_current()) for each in self._status_files),
        ]
        lifetime.ready.set()
        self._server.admit(command.hand_over(), command.request.join)
        either: list[asyncio.Future[Any]] = [lifetime.ending, self._relay.closed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not lifetime.is_ending:
            lifetime.end(await asyncio.to_thread(self._container.why_closed))
        for watcher in watchers:
            watcher.cancel()

    async def _wind_down(self) -> None:
        await self._commands.end_all()
        await self._inner_engine.stop()
        if not self._relay.closed.done() and await self._container.answers(patiently=True):
            await asyncio.gather(
                self._syncs.last_sync(self._commands.latest), self._login.catch_up()
            )
            await self._system.save()
        await self._server.close_between_commands()
        self._lifetime.closed.set()
        await self._session_ender.dismiss_the_rest()
        ending = self._lifetime.ending.result()
        self._events.publish(SandboxEnded(ending.cause if ending else None))

    async def run(self, command: FirstClient, progress: StartProgress) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(self._report_stray_failure)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            loop.add_signal_handler(number, self._lifetime.end, STOPPED)
        try:
            await self._start(command, progress)
            await self._serve(command)
            await self._wind_down()
        finally:
            self._server.close()
            self._requests.save()
            run_audit.record_spending(self._plan.ws)
            for each in self._syncs.loops:
                each.ws.paths.status.unlink(missing_ok=True)
            self._publisher.update({})
            self._relay.close("")
            await self._relay.wait_idle()
            await self._mcp.end_servers(all_of_them=True)


def supervise(
    plan: StartPlan, starting: Future[Instance], progress: StartProgress, command: FirstClient
) -> None:
    async def run() -> None:
        await Supervisor(plan, starting).run(command, progress)

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        report_bug(plan.ws, failure.exc_value or failure.exc_type())

    logs.protect(*(service.password for service in plan.services))
    threading.excepthook = thread_failed
    reaper.clear(plan.ws.paths, retry=True)
    uvloop.run(run())
