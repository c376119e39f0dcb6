"""The sessions that use the sandbox. The sandbox ends when none is left, unless it is held."""

from __future__ import annotations

import asyncio
import os
import queue
import signal
from collections.abc import Iterator
from typing import Any

from sandgate.base import logs, serialization
from sandgate.base.errors import SandgateError
from sandgate.base.paths import WorkspacePaths
from sandgate.gateway.log import LogEntry
from sandgate.gateway.transport.link import Link
from sandgate.sandbox.protocol import control, runs
from sandgate.sandbox.protocol.events import Event, SandboxHeld, SessionJoined, SessionLeft, Warned
from sandgate.sandbox.protocol.relay import ControlCommand
from sandgate.sandbox.supervisor.clients.runs import HostTally, RunRecorder
from sandgate.sandbox.supervisor.clients.screen import Screen
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay

_SEND_TIMEOUT = 5
GRACE = 3  # Seconds that a command gets to end by itself.


class Client:
    """A connection from a command on the host."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._sending = asyncio.Lock()

    async def receive(self, kind: Any) -> Any:
        size = int.from_bytes(await self.link.read_exactly(4))
        return serialization.decode(await self.link.read_exactly(size), kind)

    async def send(self, reply: control.Reply | control.Pong) -> None:
        """Send a reply, but give up on a client that does not read, such as a suspended one."""
        with logs.ignoring(TimeoutError):
            async with asyncio.timeout(_SEND_TIMEOUT):
                await self.send_without_timeout(reply)

    async def send_without_timeout(self, reply: control.Reply | control.Pong) -> None:
        """For a step that serves only this client, and so can wait until the client reads again."""
        with logs.ignoring(OSError):
            async with self._sending:
                await self.link.write(control.encode_reply(reply))


class ClientSession:
    """The supervisor's side of a session. It has no client while its agent has no terminal."""

    def __init__(self, client: Client | None) -> None:
        self.client = client
        self.name = os.urandom(8).hex()
        self.is_first = False  # This session's client asked for the sandbox's start.
        self.skips_setup = False
        # The client's answers to the questions of a step of the start. None tells the step that the
        # client has gone.
        self.answers = queue.SimpleQueue[control.Answer | None]()
        self.command = ""  # The command line that the session ran last, with secrets masked.
        self.size = (0, 0)  # The latest rows and columns of the user's terminal.
        self.tally = HostTally()
        self.commands: set[asyncio.Task[Any]] = set()
        self.run: runs.AgentRun | None = None
        self.audit_id = ""  # That of `run`.
        self.recorder: RunRecorder | None = None
        self.screen: Screen | None = None
        # The task that waits for the lasting command to end, while no client is attached.
        self.waiter: asyncio.Task[None] | None = None
        self.exit_code: int | None = None
        # Why this session is being ended while the sandbox goes on.
        self.ending: runs.Ending | None = None
        # The task database is dropped and the port is closed when the session ends, however it
        # ends.
        self.database: str | None = None
        self.callback_port: int | None = None

    @property
    def goes_on(self) -> bool:
        return self.screen is not None and not self.screen.ended.is_set()

    def own(self, task: asyncio.Task[Any]) -> None:
        self.commands.add(task)
        task.add_done_callback(self.commands.discard)

    def hand_to(self, client: Client | None) -> None:
        self.client = client
        if self.waiter:
            self.waiter.cancel()
        if self.recorder:
            self.recorder.note_terminal(is_left=client is None)


async def end_command(session: ClientSession, relay: Relay, *, after: float = 0) -> None:
    """End the session's command, and leave the sandbox running."""
    for pause, number in ((after, signal.SIGTERM), (GRACE, signal.SIGKILL)):
        await asyncio.sleep(pause)
        with logs.ignoring(OSError, SandgateError):
            await relay.tell(ControlCommand.signal(session.name, number.value))


class Sessions:
    def __init__(self, paths: WorkspacePaths, lifetime: Lifetime, events: Events) -> None:
        self._paths = paths
        self._lifetime = lifetime
        self._events = events
        self._by_name: dict[str, ClientSession] = {}
        self.none_left = asyncio.Event()
        self.none_left.set()
        self.held = False
        # Until the first client has joined, having no session must not end the sandbox.
        self.first_has_joined = False

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[ClientSession]:
        return iter(list(self._by_name.values()))

    @property
    def recorder(self) -> RunRecorder | None:
        """The recorder of the run that has the workspace's only run record, if there is one."""
        return next((session.recorder for session in self if session.recorder), None)

    def get(self, name: str) -> ClientSession | None:
        return self._by_name.get(name)

    def add(self, session: ClientSession) -> None:
        self._by_name[session.name] = session
        self.none_left.clear()
        self._events.publish(SessionJoined(session.name))

    def remove(self, session: ClientSession) -> None:
        del self._by_name[session.name]
        if not self._by_name:
            self.none_left.set()
        self._events.publish(SessionLeft(session.name, session.exit_code))
        self.end_if_unused()

    def hold(self) -> None:
        self.held = True
        self._events.publish(SandboxHeld())

    def end_if_unused(self) -> None:
        if self.first_has_joined and not self._by_name and not self.held:
            self._lifetime.end(None)

    def expects_refusal(self, target: str) -> bool:
        return any(target in session.tally.expected_refusals for session in self)

    def count(self, entry: LogEntry) -> None:
        for session in self:
            is_new = session.tally.add(entry.host, entry.port, entry.verdict)
            if is_new and session.recorder:
                session.recorder.note_hosts()

    def alert(self, text: str) -> None:
        for session in self:
            if session.client:
                self._lifetime.spawn(session.client.send(control.Alert(text)))

    def on_event(self, event: Event) -> None:
        """Pass a warning to each session: to its client, or else into the agent's output file."""
        if not isinstance(event, Warned):
            return
        for session in self:
            if session.client:
                self._lifetime.spawn(session.client.send(control.Notice(event.text)))
            else:
                with logs.ignoring(OSError):
                    line = f"sandgate: {event.text}\n".encode(errors="replace")
                    runs.detached_output(self._paths).append(line)
