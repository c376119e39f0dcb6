"""The agent's side: its command in the sandbox, and the connection to that."""

from __future__ import annotations

import asyncio
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection

from sandgate import __version__
from sandgate.base import background, logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.base.text import plain_output
from sandgate.operations.acp import messages
from sandgate.operations.acp.launch import Launched
from sandgate.operations.acp.lines import MAX_MESSAGE, Lines
from sandgate.operations.acp.places import Places
from sandgate.sandbox.protocol import control, frames

SANDGATE = {"name": "sandgate", "title": "Sandgate", "version": __version__}
_NEEDS_LOGIN = RequestError.auth_required().code
_GRACE = 2  # Seconds for an agent to end by itself.
_GREETING_TIMEOUT = 60
_QUOTED = 1000
_MOST_REPORTS = 8


def stdio_of(launched: Launched) -> tuple[socket.socket, asyncio.Task[tuple[int | None, str]]]:
    """Start the command. Returns a socket for its stdin and stdout, and a task for its end.

    That task gives the exit code and the last of stderr. The code is None if the sandbox has ended.
    """
    session, (ours, theirs) = launched.session, socket.socketpair()
    request = control.Run(launched.argv, session=session.info.session, folder=session.folder)

    def run() -> tuple[int | None, str]:
        with theirs, logs.ignoring(SandgateError, OSError), session.control.open(request) as sock:
            with theirs.makefile("rb", 0) as stdin, theirs.makefile("wb", 0) as stdout:
                try:
                    result = frames.collect(sock, launched.name, stdin, stdout, sys.maxsize)  # type: ignore[arg-type]
                finally:
                    theirs.shutdown(socket.SHUT_RDWR)
            return result.code, result.message
        return None, ""

    return ours, asyncio.create_task(background.run(run))


class RunningAgent:
    def __init__(
        self,
        launched: Launched,
        lines: Lines,
        command: asyncio.Task[tuple[int | None, str]],
        handler: Callable[[RunningAgent, str, Any], Awaitable[Json | None]],
    ) -> None:
        session = self._session = launched.session
        self.launched, self.name, self.ws = launched, launched.name, session.ws
        self.folder = f"{session.ws.inside}/{session.folder}".rstrip("/")
        self.places = Places(session.ws)
        self.says = messages.FromAgent(self.places)
        self.capabilities: Json = {}
        self._lines, self._command = lines, command
        self._asking = asyncio.Lock()
        self._reporting: set[asyncio.Task[None]] = set()
        self._is_dismissed = False
        self._connection = Connection(
            lambda method, params, _: handler(self, method, params), lines
        )
        self.ended = asyncio.create_task(self._see_out())  # Its result says why.

    @classmethod
    async def start(
        cls,
        launched: Launched,
        handler: Callable[[RunningAgent, str, Any], Awaitable[Json | None]],
        before_receiving: Callable[[], Awaitable[None]],
    ) -> RunningAgent:
        sock, command = stdio_of(launched)
        lines = Lines(*await asyncio.open_connection(sock=sock, limit=MAX_MESSAGE))
        lines.before_receiving = before_receiving
        return cls(launched, lines, command, handler)

    async def greet(self) -> None:
        """The agent is told that its client has no files, no terminal and nothing else to offer."""
        nothing = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        greeting = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": nothing,
            "clientInfo": SANDGATE,
        }
        try:
            async with asyncio.timeout(_GREETING_TIMEOUT):
                result = await self._send("initialize", greeting)
            answer = messages.checked(schema.InitializeResponse, result)
        except (TimeoutError, ValueError):
            raise SandgateError(
                f"{self.name} does not answer in the Agent Client Protocol",
                f"see what it waits for with `agent-start{self.ws.flag} {self.name}`",
            ) from None
        self.capabilities = answer.get("agentCapabilities", {})

    def can(self, session_capability: str) -> bool:
        return session_capability in self.capabilities.get("sessionCapabilities", {})

    async def _see_out(self) -> SandgateError:
        with logs.ignoring(Exception):  # A malformed message breaks the library's reader.
            await self._connection.main_loop()
        await self._connection.close()
        await asyncio.wait([self._command], timeout=_GRACE)
        code, said = self._command.result() if self._command.done() else (128 + signal.SIGTERM, "")
        async with self._asking:
            outcome = await background.run(
                lambda: self._session.leave(0 if self._is_dismissed else code)
            )
        if self.launched.held:
            self.launched.held.close()
        again = "your next prompt starts it again"
        if outcome.ended:
            return SandgateError(outcome.ended.cause, outcome.ended.hint or again)
        if self._lines.is_overlong:
            return SandgateError(
                f"{self.name} sent a message of over {MAX_MESSAGE >> 20} MB", again
            )
        last_words = plain_output(logs.mask(said))[-_QUOTED:]
        return SandgateError(
            f"{self.name} exited with {code}: {last_words}".removesuffix(": "), again
        )

    async def dismiss(self) -> None:
        self._is_dismissed = True
        await self._connection.close()
        await asyncio.shield(self.ended)

    def _error_for(self, error: RequestError) -> SandgateError:
        """An agent's error is only text. With its own code, an editor would offer to log in."""
        if error.code == _NEEDS_LOGIN:
            return SandgateError(
                f"{self.name} has no login and no key",
                f"on a terminal, run `sandgate login {self.name}` or `sandgate secret add`",
            )
        data = error.data if isinstance(error.data, dict) else {}
        detail = data.get("details") or data.get("message") or data.get("error") or ""
        return SandgateError(f"{self.name}: {error} {detail}"[:_QUOTED].strip())

    async def _send(self, method: str, params: Json) -> object:
        try:
            return await self._connection.send_request(method, params)
        except RequestError as error:
            raise self._error_for(error) from None
        except ConnectionError:
            raise await asyncio.shield(self.ended) from None

    async def request(self, method: str, params: Json) -> Json:
        result = await self._send(method, params)
        try:
            return self.says.result(method, result)
        except ValueError:
            raise SandgateError(f"{self.name}'s answer to {method} breaks the protocol") from None

    async def notify(self, method: str, params: Json) -> None:
        with logs.ignoring(ConnectionError):
            await self._connection.send_notification(method, params)

    def note_tool_call(self, title: str) -> None:
        """Unlike a hook, this cannot make the agent wait. A flood of calls is reported in part."""
        if not self.launched.has_hooks and len(self._reporting) < _MOST_REPORTS:
            task = asyncio.create_task(self.report(control.ReportStep("tool", title)))
            self._reporting.add(task)
            task.add_done_callback(self._reporting.discard)

    async def report(self, step: control.ReportStep) -> None:
        async def ask() -> None:
            async with self._asking:
                with logs.ignoring(SandgateError):  # The sandbox has ended, which the turn shows.
                    await background.run(lambda: self._session.ask(step))

        await asyncio.shield(ask())  # The next request must not get this one's answer.
