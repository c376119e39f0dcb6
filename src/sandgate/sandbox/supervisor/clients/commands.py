"""Runs commands in the sandbox: the user's, and those of the supervisor's own threads."""

from __future__ import annotations

import asyncio
import os
import shlex
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from msgspec import structs

from sandgate.base import logs, process
from sandgate.base.container_paths import HOME, OWN
from sandgate.base.errors import SandgateError
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.clients.screen import Screen, pass_keys
from sandgate.sandbox.supervisor.clients.sessions import ClientSession, Sessions
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.reload.steps import SandboxStep
from sandgate.workspace.model import Workspace

_GRACE = 3


class _Opener(ABC):
    @abstractmethod
    def open(self, request: control.Run) -> socket.socket: ...

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: process.Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> process.Result:
        """Run a command from a worker thread. With this method, a subclass is a `Runner`."""
        with self.open(control.Run(list(argv), dict(env or {}))) as sock:
            sock.settimeout(frames.SILENCE)
            return frames.collect(sock, argv[0], stdin, stdout, limit)


class CommandsIn(_Opener):
    """Runs the supervisor's own commands in one of the sandbox's repositories."""

    def __init__(self, commands: Commands, ws: Workspace) -> None:
        self._commands, self._root = commands, ws.inside

    def open(self, request: control.Run) -> socket.socket:
        return self._commands.open(structs.replace(request, root=self._root))


class Commands(_Opener):
    def __init__(
        self,
        plan: StartPlan,
        relay: Relay,
        sandbox: SandboxStep,
        sessions: Sessions,
        lifetime: Lifetime,
    ) -> None:
        self._folder = plan.ws.inside
        # Sandgate's own commands must use no program or library that the agent can replace.
        of_image = {name: text for name, text in plan.image.variables.items() if name[:3] != "LD_"}
        self._plain_variables = of_image | {"HOME": HOME, "PATH": OWN}
        self._relay = relay
        self._sandbox = sandbox
        self._sessions = sessions
        self._lifetime = lifetime
        self._loop = asyncio.get_running_loop()
        self.latest = ""  # The command line that a session ran last, to label a checkpoint.
        self.has_pressed_enter = (
            False  # The user has pressed Enter in a terminal since the last prompt.
        )

    def _note_enter(self) -> None:
        self.has_pressed_enter = True

    async def _start(self, request: control.Run) -> Stream:
        name = request.session or os.urandom(8).hex()
        is_users = request.session or request.as_user
        variables = (self._sandbox.variables if is_users else self._plain_variables) | request.env
        place = f"{request.root or self._folder}/./{request.folder}"
        message = messages.Run.of(name, request.argv, variables, place, request.terminal)
        return await self._relay.call(message)

    async def _force_redraw(self, session: ClientSession) -> None:
        """Make a program redraw its screen for a terminal that has just attached.

        A program redraws only when the size changes, so the window is narrowed and then widened.
        """
        await self.send_control(messages.ControlCommand.signal(session.name, messages.CONTINUE))
        for narrower in (1, 0):
            rows, columns = session.size
            await self.send_control(
                messages.ControlCommand.resize(session.name, rows, columns - narrower)
            )
            await asyncio.sleep(0.2)

    async def start_on_screen(self, request: control.Run, session: ClientSession) -> Screen:
        """Start a lasting command on a `Screen`, so that it can go on without a terminal."""
        resuming = messages.ControlCommand.signal(session.name, messages.CONTINUE)
        session.size = request.terminal or session.size
        session.screen = Screen(
            await self._start(request), lambda: self.send_control(resuming), self._note_enter
        )
        session.own(self._lifetime.spawn(session.screen.follow()))
        return session.screen

    async def _serve_lasting(
        self, link: Link, request: control.Run, session: ClientSession
    ) -> None:
        if not session.screen:
            session.screen = await self.start_on_screen(request, session)
        elif request.terminal:
            session.size = request.terminal
            self._lifetime.spawn(self._force_redraw(session))
        await session.screen.show_on(link)

    async def serve(self, link: Link, request: control.Run) -> None:
        """Join the connection to the command, until the command's output ends."""
        if request.session:
            session, task = self._sessions.get(request.session), asyncio.current_task()
            if not session or not task or self._lifetime.is_ending:
                return
            session.own(task)
            self.latest = session.command = logs.mask(shlex.join(request.argv))
            if request.lasting:
                await self._serve_lasting(link, request, session)
                return
        stream = await self._start(request)
        feeding = asyncio.create_task(
            pass_keys(link, stream.write, self._note_enter)
            if request.terminal
            else link.copy_to(stream)
        )
        try:
            await link.copy_from(stream)
        finally:
            feeding.cancel()
            feeding.add_done_callback(lambda done: done.cancelled() or done.exception())
            stream.close()

    async def _serve_thread(self, sock: socket.socket, request: control.Run) -> None:
        link = Link(sock)
        try:
            with logs.ignoring(OSError):
                await self.serve(link, request)
        finally:
            link.close()

    def open(self, request: control.Run) -> socket.socket:
        """Start a command from a worker thread.

        The socket takes its stdin, and gives its frames.
        """
        ours, theirs = socket.socketpair()
        self._loop.call_soon_threadsafe(
            lambda: self._lifetime.spawn(self._serve_thread(theirs, request))
        )
        return ours

    async def send_control(self, message: messages.ControlCommand) -> None:
        with logs.ignoring(OSError, SandgateError):
            await self._relay.tell(message)

    async def end_all(self) -> None:
        """Send SIGTERM to the sessions' commands, and drop those that have not ended soon after."""
        busy = [session for session in self._sessions if session.commands]
        tasks = [task for session in busy for task in session.commands]
        if not tasks:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                for session in busy:
                    await self.send_control(
                        messages.ControlCommand.signal(session.name, signal.SIGTERM.value)
                    )
                await asyncio.wait(tasks)
        for task in tasks:
            task.cancel()
