"""The supervisor's control socket, where commands on the host join, run things and leave."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from sandgate import errors, records
from sandgate.config.addresses import Publish
from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.gateway.log import Event
from sandgate.gateway.transport.link import Link
from sandgate.records import Json
from sandgate.sandbox import control, runs
from sandgate.sandbox.agents import HOME
from sandgate.sandbox.watch import Ending

if TYPE_CHECKING:
    from sandgate.sandbox.live import Sandbox

_GRACE = 3


class Guest:
    """One session: a command of the user's, or a detached agent."""

    def __init__(self, link: Link | None) -> None:
        self.link, self.name, self.tally = link, os.urandom(8).hex(), runs.Tally()
        self.commands: set[asyncio.Task[None]] = set()
        self.run: runs.Run | None = None
        self.database: str | None = None  # Dropped when the session ends, however it ends.
        self.callback: Publish | None = None
        self.code: int | None = None
        self.writing = asyncio.Lock()

    async def say(self, message: Json) -> None:
        if self.link:
            with suppress(OSError):
                async with self.writing, asyncio.timeout(5):
                    await self.link.write(json.dumps(message).encode() + b"\n")


async def _next(link: Link) -> Json:
    return dict(json.loads(await link.read_exactly(int.from_bytes(await link.read_exactly(4)))))


class Desk:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._ws = sandbox, sandbox.plan.ws
        self._guests: dict[str, Guest] = {}
        self._listener: socket.socket | None = None
        self._held, self._launched = False, False
        self._notices: dict[str, float] = {}
        self._closed = asyncio.Event()
        self.ready = asyncio.Event()

    @staticmethod
    def failure(error: SandgateError) -> Json:
        kind = next(cls.__name__ for cls in type(error).__mro__ if hasattr(errors, cls.__name__))
        return {"error": {"kind": kind, "cause": error.cause, "hint": error.hint}}

    def open(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(control.SOCKET)
        listener = self._listener = socket.socket(socket.AF_UNIX)
        listener.bind(control.SOCKET)
        listener.listen(128)
        listener.setblocking(False)

        def accept() -> None:
            with suppress(OSError):
                self.admit(listener.accept()[0])

        asyncio.get_running_loop().add_reader(listener.fileno(), accept)

    def shut(self) -> None:
        if listener := self._listener:
            self._listener = None
            with suppress(FileNotFoundError):
                os.unlink(control.SOCKET)
            asyncio.get_running_loop().remove_reader(listener.fileno())
            listener.close()

    def admit(self, sock: socket.socket, *, launcher: bool = False) -> None:
        self._sandbox.spawn(self._serve(Link(sock), launcher))

    def notify(self, text: str) -> None:
        """Tell whoever is here, at most once a minute for the same thing."""
        now = time.monotonic()
        self._notices = {old: when for old, when in self._notices.items() if now - when < 60}
        if text in self._notices or len(self._notices) > 20:
            return
        self._notices[text] = now
        for guest in self._guests.values():
            if guest.link:
                self._sandbox.spawn(guest.say({"notice": text}))
            else:
                runs.output_file(self._ws).append(f"sandgate: {text}\n".encode(errors="replace"))

    def count(self, event: Event) -> None:
        for guest in self._guests.values():
            if guest.tally.add(event) and guest.run:
                guest.run.save()

    def _status(self) -> Json:
        sandbox = self._sandbox
        plan, wiring = sandbox.plan, sandbox.wiring
        settings = wiring.loaded.settings
        hidden = records.read(self._ws.host / "ledger.json").get("hide")
        return {
            "pid": os.getpid(),
            "unproved": sandbox.unproved,
            "container": plan.container,
            "agent": plan.agent.name if plan.agent else None,
            "other_profile": settings.profile != plan.loaded.settings.profile,
            "held": self._held,
            "commands": len(self._guests),
            "published": wiring.publisher.ports,
            "warnings": wiring.warnings,
            "hide": None if hidden == list(settings.hide) else settings.hide,
        }

    async def _pong(self, *, inside: bool) -> Json:
        sandbox = self._sandbox
        silent = inside and sandbox.has_files and not await sandbox.relay_answers()
        return {"version": control.VERSION, "starting": not sandbox.has_files, "silent": silent}

    async def _serve(self, link: Link, launcher: bool) -> None:
        asker = Guest(link)
        try:
            match message := await _next(link):
                case {"op": "run"}:
                    await self._run(link, message)
                case {"op": "join"}:
                    await self._host(asker, launcher)
                case {"op": "ping"}:
                    await asker.say(await self._pong(inside=message["inside"]))
                case {"op": "stop"}:
                    self._sandbox.end(Ending("the sandbox was stopped"))
                case {"op": "reload"}:
                    await self._sandbox.wiring.refresh(message.get("values", {}))
                    problem = self._sandbox.wiring.problem
                    await asker.say(self.failure(problem) if problem else self._status())
                case _:
                    await asker.say(self._status())
        except SandgateError as error:
            await asker.say(self.failure(error))
        except OSError:
            pass
        finally:
            link.close()
            self._launched |= launcher
            self._end_if_unused()

    def _unused(self) -> bool:
        return self._launched and not self._guests and not self._held

    def _end_if_unused(self) -> None:
        if self._unused():
            self._sandbox.end(None)

    async def _run(self, link: Link, message: Json) -> None:
        wiring, task = self._sandbox.wiring, asyncio.current_task()
        guest = self._guests.get(message.get("session", ""))
        if "session" in message and (not guest or self._sandbox.ending.done()):
            return
        if guest and task:
            guest.commands.add(task)
            task.add_done_callback(guest.commands.discard)
        base = (
            wiring.env
            if guest or message.get("as_user")
            else wiring.plan.image_env | {"HOME": HOME}
        )
        name, env = guest.name if guest else os.urandom(8).hex(), base | message["env"]
        stream = await wiring.relay.run(
            name, message["argv"], env, self._ws.inside, message.get("size", "")
        )
        try:
            feeding = asyncio.create_task(link.copy_to(stream))
            await link.copy_from(stream)
        finally:
            feeding.cancel()
            feeding.add_done_callback(lambda done: done.cancelled() or done.exception())
            stream.close()

    async def _host(self, guest: Guest, launcher: bool) -> None:
        assert guest.link
        sandbox = self._sandbox
        await self.ready.wait()
        if not launcher and not sandbox.ending.done():
            await sandbox.wiring.refresh()
            await sandbox.wiring.keys_fetched()
            if sandbox.wiring.problem and sandbox.wiring.problem.exit_code == 2:
                raise sandbox.wiring.problem
            try:
                await sandbox.watch.check_mask()
            except SandgateError as error:
                sandbox.end(Ending(error.cause))
        if sandbox.ending.done():
            await self._closed.wait()
            return
        status: Json = self._status() | {"session": guest.name}
        status["warnings"] += list(self._notices) if launcher else []
        self._guests[guest.name] = guest
        self._launched |= launcher
        try:
            await guest.say(status)
            while (message := await _next(guest.link))["op"] != "leave":
                try:
                    if (answer := await self._order(guest, message)) is not None:
                        await guest.say(answer)
                except SandgateError as error:
                    await guest.say(self.failure(error))
            guest.code = message["code"]
        finally:
            await self._dismiss(guest)

    async def _order(self, guest: Guest, message: Json) -> Json | None:
        wiring = self._sandbox.wiring
        match message["op"]:
            case "control":
                with suppress(OSError, SandgateError):
                    await wiring.relay.ask("control", id=guest.name, line=message["line"])
                return None
            case "hold":
                self._held = True
            case "database":
                guest.database = message["name"]
            case "callback":
                guest.callback = Publish(message["port"], message["port"])
                wiring.temporary.add(guest.callback)
                await wiring.refresh({})
                if problem := wiring.problem:
                    raise problem
            case "begin":
                self._begin(guest, message)
        return {}

    def _begin(self, guest: Guest, message: Json) -> None:
        other = next((found.run for found in self._guests.values() if found.run), None)
        if other and message["argv"]:
            raise SandgateError(
                f"{other.fields['agent']} is already running in this workspace",
                "start another beside it with `-w NAME`",
            )
        if other:
            return
        if argv := message["argv"]:
            guest = Guest(None)
            self._guests[guest.name] = guest
            runs.output_file(self._ws).clear()
            self._sandbox.spawn(self._detached(guest, argv))
        guest.run = runs.Run(
            self._ws,
            message["fields"] | {"detached": bool(argv), "container": self._sandbox.plan.container},
        )
        guest.run.tally = guest.tally

    async def _detached(self, guest: Guest, argv: list[str]) -> None:
        def follow() -> None:
            file = runs.output_file(self._ws)
            with self._sandbox.runner.open("run", argv=argv, env={}, session=guest.name) as sock:
                control.feed(sock, b"")
                for kind, body in control.output(sock):
                    if kind == control.EXIT:
                        guest.code = control.exit_code(body)
                    else:
                        file.append(body)

        try:
            await asyncio.to_thread(follow)
        finally:
            await self._dismiss(guest)

    async def _dismiss(self, guest: Guest) -> None:
        """The last guest hears back after the last sync; any other, after an ordinary one."""
        sandbox = self._sandbox
        for task in list(guest.commands):
            task.cancel()
        if guest.callback:
            sandbox.wiring.temporary.discard(guest.callback)
            with suppress(OSError):
                await sandbox.wiring.refresh({})
        if guest.database:
            await sandbox.wiring.databases.discard(guest.database)
        problems = await sandbox.watch.exhaustion()
        if not sandbox.ending.done() and (self._held or len(self._guests) > 1):
            with suppress(SandgateError, OSError):
                await sandbox.watch.sync()
        last = not self._held and len(self._guests) == 1
        if last:
            sandbox.end(None)
        ending = None
        if sandbox.ending.done():
            await self._closed.wait()
            ending = sandbox.ending.result()
        for found in sandbox.wiring.outbound.live:
            guest.tally.add(Event(0, found.host, found.port, "open", "", found.via))
        outcome = {"problems": problems, "ended": ending._asdict() if ending else None}
        if guest.run:
            code = (
                ending.code if ending else SANDBOX_FAILED_EXIT if guest.code is None else guest.code
            )
            guest.run.save(finished=time.time(), exit_code=code, **outcome)
        del self._guests[guest.name]
        self._end_if_unused()
        await guest.say({"left": True, **outcome, **guest.tally.summary()})

    async def end_commands(self) -> None:
        """Ask them to end, and after a moment stop asking."""
        running = {task: guest for guest in self._guests.values() for task in guest.commands}
        if not running:
            return
        with suppress(OSError, SandgateError):
            async with asyncio.timeout(_GRACE):
                for guest in set(running.values()):
                    line = f"signal {signal.SIGTERM.value}"
                    await self._sandbox.wiring.relay.ask("control", id=guest.name, line=line)
                await asyncio.wait(running)
        for task in running:
            task.cancel()

    async def close(self, ending: Ending | None) -> None:
        """Under the workspace's lock, so that no command loses its sandbox halfway through."""
        for _ in range(3000):
            with suppress(BlockingIOError), suppress(FileNotFoundError), self._ws.lock(wait=False):
                self.shut()
            if not self._listener or not self._ws.host.exists():
                break
            await asyncio.sleep(0.02)
        self._closed.set()
        for _ in range(200):  # Those whose command has just ended are on their way out.
            if not self._guests:
                break
            await asyncio.sleep(0.005)
        for guest in list(self._guests.values()):
            await guest.say(
                {"left": True, "ended": (ending or Ending("the sandbox ended"))._asdict()}
            )
