"""One of the user's MCP servers, to which the host is the client. It starts when it is needed."""

from __future__ import annotations

import asyncio
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from sandgate.base import background
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.text import plain_output
from sandgate.base.units import show_duration
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import sources
from sandgate.services.mcp.oauth import Account

T = TypeVar("T")
_CAUSE_DELAY = 1
_KEPT_STDERR = 2000


def _cause_of(error: BaseException) -> BaseException:
    return _cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class HostServer:
    """The client offers no sampling, roots or elicitation, so the SDK refuses each of them."""

    def __init__(self, home: Home, settings: Settings, name: str) -> None:
        self._home, self.settings, self._name = home, settings, name
        self.options = settings.mcp[name]
        self._account = Account(home, settings, name) if self.options.oauth else None
        self._variables = {
            key: os.environ[key] for key in self.options.host_env if key in os.environ
        }
        self._connection: tuple[asyncio.Task[None], asyncio.Future[Client]] | None = None
        self._printed = b""
        self._ending: set[asyncio.Task[None]] = set()

    @property
    def secrets(self) -> set[str]:
        """What the server has been given, and the sandbox must not learn from its answers."""
        return {*self._variables.values(), *(self._account.secrets if self._account else ())}

    def _program(self, folder: str) -> StdioServerParameters:
        """It gets the SDK's few usual variables, and a PATH on which no agent can put a program."""
        if unset := [key for key in self.options.host_env if key not in self._variables]:
            raise SandgateError(
                f"mcp.{self._name}.host_env names {unset[0]}, which was not set when the sandbox started",
                "set it, and run `sandgate stop`",
            )
        places = sources.agent_writable(self._home, self.settings)
        folders = (Path(each) for each in os.get_exec_path() if os.path.isabs(each))
        safe = [
            str(each) for each in folders if not any(map(each.resolve().is_relative_to, places))
        ]
        program, *arguments = sources.check_command(self.options.host_command, places)
        variables = {**self._variables, "PATH": os.pathsep.join(safe)}
        return StdioServerParameters(command=program, args=arguments, env=variables, cwd=folder)

    @property
    def last_words(self) -> str:
        """The last whole lines on the program's stderr. A part of a line could be half a secret."""
        lines = plain_output(self._printed.decode(errors="replace")).splitlines()
        return " ".join(lines[len(self._printed) == _KEPT_STDERR :][-3:])

    def _stderr(self) -> TextIO:
        """A pipe whose end is kept in memory. Servers print their tokens, so no log gets it."""
        reading, writing = os.pipe()
        self._printed = b""

        def keep_end() -> None:
            with open(reading, "rb", buffering=0) as pipe:
                while piece := pipe.read(_KEPT_STDERR):
                    self._printed = (self._printed + piece)[-_KEPT_STDERR:]

        threading.Thread(target=keep_end, daemon=True).start()
        return open(writing, "w")

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        if account := self._account:
            async with account.client(account, timeout=None) as http:
                transport = streamable_http_client(account.url, http_client=http)
                async with Client(transport, cache=None) as client:
                    yield client
            return
        with (
            tempfile.TemporaryDirectory(prefix="sandgate-mcp-") as folder,
            self._stderr() as stderr,
        ):
            program = await background.run(lambda: self._program(folder))
            async with Client(stdio_client(program, stderr), cache=None) as client:
                yield client

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The SDK needs a connection to be opened and closed by one task."""
        async with self._connected() as client:
            ready.set_result(client)
            await asyncio.Future()

    def _drop(self, holding: asyncio.Task[None]) -> None:
        if self._connection and self._connection[0] is holding:
            self._connection = None
            holding.cancel()

    def _connect(self) -> tuple[asyncio.Task[None], asyncio.Future[Client]]:
        if not self._connection or self._connection[0].done():
            ready = asyncio.Future[Client]()
            holding = asyncio.create_task(self._hold(ready))
            self._ending.add(holding)
            holding.add_done_callback(self._ending.discard)
            holding.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._connection = holding, ready
        return self._connection

    def _failure(self, error: BaseException | None) -> SandgateError:
        cause = _cause_of(error) if error else None
        if isinstance(cause, SandgateError):
            return cause
        how = (
            f"has failed ({type(cause).__name__}: {cause})"
            if cause
            else f"gave no answer in {show_duration(self.options.timeout)}"
        )
        return SandgateError(
            f"the MCP server '{self._name}' {how}", "the next call starts it again"
        )

    def _is_an_answer(self, error: MCPError) -> bool:
        """Whether the server has refused one request. Over HTTP, the SDK's failures look the same."""
        if self._account:
            return error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
        return error.code != types.CONNECTION_CLOSED

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Raises the server's own MCPError, or a SandgateError if it has hung or died."""
        holding, ready = self._connect()

        async def when_ready() -> T:
            return await work(await asyncio.shield(ready))

        working = asyncio.create_task(when_ready())
        try:
            await asyncio.wait(
                [working, holding],
                timeout=self.options.timeout,
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            working.cancel()
        error = working.exception() if working.done() else None
        if working.done() and not error:
            return working.result()
        if isinstance(error, MCPError) and self._is_an_answer(error):
            raise error
        if error and self._account:  # The cause, such as a lapsed login, comes a moment later.
            await asyncio.wait([holding], timeout=_CAUSE_DELAY)
        if holding.done() and not holding.cancelled():
            error = holding.exception()
        self._drop(holding)
        raise self._failure(error)

    async def close(self) -> None:
        if self._connection:
            self._drop(self._connection[0])
        if self._ending:
            await asyncio.wait(self._ending)
