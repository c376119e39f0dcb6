"""A running sandbox, from the supervisor's side: who is using it, and how it ends."""

from __future__ import annotations

import asyncio
import json
import signal
import socket
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from sandgate.config.addresses import Rule
from sandgate.errors import SandboxError, SandgateError, SharingError, UnprovedError
from sandgate.gateway.log import Event, NetworkLog
from sandgate.records import Json
from sandgate.sandbox.agents import HOME
from sandgate.sandbox.control import Control
from sandgate.sandbox.desk import Desk
from sandgate.sandbox.engine import Engine, Refused
from sandgate.sandbox.plan import Plan
from sandgate.sandbox.watch import SILENCE, Ending, Watch, cannot_sync, out_of_memory
from sandgate.sandbox.wiring import Wiring

_LAST_SYNC = 120
_RESCUE_PATIENCE = 10
_RELAY_PATIENCE = (2, 6)


class Sandbox:
    def __init__(self, plan: Plan, engine: Engine) -> None:
        self.plan, self._engine, self._began = plan, engine, time.time()
        self._loop = asyncio.get_running_loop()
        self._log, self._tasks = NetworkLog(plan.ws.host), set[asyncio.Task[None]]()
        self.ending: asyncio.Future[Ending | None] = self._loop.create_future()
        self._watching: list[asyncio.Task[None]] = []
        self.has_files, self.unproved = False, ""
        self.desk = Desk(self)
        self.runner = Control(self._dial)
        self.wiring = Wiring(plan, self._record, self.desk.notify)
        self.watch = Watch(self.wiring, self.runner, self.end, self.desk.notify)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A failure in one ends the sandbox: running on without a watch would be running unsafe."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._loop.call_exception_handler({"message": "a task failed", "exception": error})
                hint = f"see {self.plan.ws.host / 'supervisor.log'}"
                self.end(Ending(f"the supervisor failed: {error!r}", hint))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return task

    def _dial(self) -> socket.socket:
        """A connection to our own desk, for a worker thread."""
        ours, theirs = socket.socketpair()
        self._loop.call_soon_threadsafe(self.desk.admit, theirs)
        return ours

    def _record(self, event: Event) -> None:
        self._log.write(event)
        self.desk.count(event)
        agent = self.plan.agent
        if event.verdict == "denied" and "egress limit" in event.rule:
            self.desk.notify(f"{event.rule.removeprefix('cut: ')}; raise limits.egress")
        elif event.verdict == "failed" and event.via == "broker":
            self.desk.notify(f"cannot reach {event.host}, and agents retry silently: {event.rule}")
        elif event.verdict == "denied" and agent and event.via != "broker":
            # With a brokered key, a call to its own hosts is telemetry, not the model.
            brokered = any(name in self.wiring.router.broker.keys for name in agent.keys)
            if not brokered and {Rule(event.host, event.port), Rule(event.host)} & set(agent.hosts):
                self.desk.notify(
                    f"{agent.name} was refused {event.host}, and may retry silently;"
                    f" `sandgate allow{self.plan.ws.flag} {event.host}` lets it through"
                )

    def end(self, ending: Ending | None) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)

    def _why_closed(self) -> Ending:
        relay, plan = self.wiring.relay, self.plan
        if relay.closed.result():
            return Ending(relay.closed.result(), "it was stopped; its work is kept")
        if plan.endpoint.remote:
            cause = f"the connection to {plan.endpoint.url} dropped, so the sandbox stopped"
            return Ending(cause, "its work is kept on the engine, and the next start finds it")
        filters = {"container": [plan.container], "event": ["oom"]}
        span = {"since": f"{self._began:.6f}", "until": f"{time.time():.6f}"}
        with suppress(SandgateError):
            if self._engine.raw("GET", "/events", None, filters=filters, **span).strip():
                limit = plan.spec["HostConfig"].get("Memory")
                return Ending(out_of_memory(limit), "its work is kept; raise limits.memory")
        said = relay.last_words.decode(errors="replace").strip()
        return Ending(
            f"the sandbox's container ended{': ' if said else ''}{said}", "its work is kept"
        )

    async def relay_answers(self) -> bool:
        """An agent can suspend the relay, so one that is silent gets woken before it is given up."""
        for patience in _RELAY_PATIENCE:
            try:
                async with asyncio.timeout(patience):
                    await self.wiring.relay.ask("ping")
            except TimeoutError:
                path = f"/containers/{self.plan.container}/kill"
                with suppress(SandgateError):
                    await asyncio.to_thread(self._engine.raw, "POST", path, signal="SIGCONT")
                continue
            except (OSError, SandgateError):  # It has ended, which is no silence.
                pass
            return True
        return False

    async def _prepare(self) -> Json:
        """No command has run yet, so this one answer of the relay's can be trusted."""
        plan, ws = self.plan, self.plan.ws
        seeds = plan.agent.seeds if plan.agent else {}
        mirrored = ws.form == "mirrored"
        answer = await self.wiring.relay.ask(
            "prepare",
            workspace=ws.inside,
            shared=not mirrored,
            volumes=[HOME, *["/agent"] * bool(plan.agent), *["/workspace"] * mirrored],
            disposable=self.watch.disposable(),
            links=plan.links,
            seeds={f"{HOME}/{path}": text for path, text in seeds.items()},
            watchdog=SILENCE * 1000 if plan.endpoint.remote else 0,
        )
        if reason := answer["unproved"]:
            self.unproved = (
                f"this engine cannot be shown to protect a shared clone's .git: {reason}"
            )
            if not mirrored:
                raise UnprovedError(self.unproved)
        for problem in answer["problems"]:
            self.desk.notify(f"part of the sandbox could not be set up: {problem}")
        return answer

    async def _first_sync(self) -> None:
        """Its failure must not keep out the shell that would repair it."""
        try:
            await self.watch.sync()
        except (SandgateError, OSError) as error:
            self.desk.notify(cannot_sync(error))

    async def _start(self, attached: Future[socket.socket]) -> None:
        plan, wiring, ws = self.plan, self.wiring, self.plan.ws
        self.desk.open()
        try:
            sock = await asyncio.wrap_future(attached)
        except Refused as error:
            missing = any(
                words in error.cause for words in ("does not exist", "ounts denied", "not shared")
            )
            if (
                ws.form == "shared"
                and missing
                and any(str(p) in error.cause for p in (ws.clone, ws.folder))
            ):
                raise SharingError("the engine cannot see the work directory") from None
            raise
        await self._loop.create_unix_connection(lambda: wiring.relay, sock=sock)
        prepared = await self._prepare()
        await self.watch.check_mask()
        await wiring.refresh(plan.secrets)
        if wiring.problem:
            raise wiring.problem
        await self.watch.begin(empty=prepared["empty"])
        self.has_files = True
        await wiring.refresh()  # Until now, no command could tell us of a change.
        first_sync: list[asyncio.Future[Any]] = [self.spawn(self._first_sync()), self.ending]
        patience = _RESCUE_PATIENCE if plan.rescue else None
        done, _ = await asyncio.wait(
            first_sync, timeout=patience, return_when=asyncio.FIRST_COMPLETED
        )
        if not done:
            self.desk.notify("the first sync is still under way")
        if floor := await self.watch.disk_floor():
            self.desk.notify("the sandbox is over limits.disk, and stops if it grows")
        for work in (
            self.watch.keep_watch(),
            self.watch.keep_synced(),
            self.watch.keep_current(),
            self.watch.keep_within_disk(floor),
        ):
            self._watching.append(self.spawn(work))

    async def _last_sync(self) -> None:
        try:
            async with asyncio.timeout(_LAST_SYNC):
                await self.watch.sync(last=True)
        except (SandgateError, OSError) as error:
            reason = str(error) or "it took too long"
            self.desk.notify(f"the last sync failed; the next start repeats it: {reason}")

    async def run(self, attached: Future[socket.socket], channel: socket.socket) -> None:
        relay = self.wiring.relay
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            self._loop.add_signal_handler(number, self.end, Ending("the sandbox was stopped"))
        try:
            await self._start(attached)
        except OSError as error:
            ending = (
                self._why_closed()
                if relay.closed.done()
                else Ending(f"the sandbox did not start: {error!r}")
            )
            raise SandboxError(ending.cause, ending.hint) from None
        else:
            self.desk.ready.set()
            self.desk.admit(channel, launcher=True)
            ends: list[asyncio.Future[Any]] = [self.ending, relay.closed]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if not self.ending.done():
                self.end(await asyncio.to_thread(self._why_closed))
            for task in self._watching:
                task.cancel()
            await self.desk.end_commands()
            if not relay.closed.done() and await self.relay_answers():
                await self._last_sync()
            await self.desk.close(self.ending.result())
        finally:
            self.desk.shut()
            self.wiring.publisher.update({})
            relay.close("")
            await relay.wait_idle()


async def supervise(
    plan: Plan, engine: Engine, attached: Future[socket.socket], channel: socket.socket
) -> None:
    try:
        await Sandbox(plan, engine).run(attached, channel)
    except SandgateError as error:
        with suppress(OSError):
            channel.sendall(json.dumps(Desk.failure(error)).encode() + b"\n")
