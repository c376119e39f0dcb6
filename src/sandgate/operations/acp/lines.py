"""Carries the protocol's messages, one on each line, with a limit on their size."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable

from sandgate.base import logs
from sandgate.base.serialization import Json

MAX_MESSAGE = 64 * 1024**2  # The `limit` of each reader.


class Lines:
    """A transport for the library's `Connection`, whose own takes a line of any length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.is_overlong = False
        self.before_receiving: Callable[[], Awaitable[None]] | None = None
        self.after_sending: Callable[[Json], None] = lambda message: None

    def write(self, message: Json) -> None:
        """Send without waiting, so that messages leave in the order of these calls."""
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message).encode() + b"\n")
        self.after_sending(message)

    async def drain(self) -> None:
        with logs.ignoring(OSError):  # The reader sees the end too.
            await self._writer.drain()

    async def send(self, message: Json) -> None:
        self.write(message)
        await self.drain()

    async def receive(self) -> Json | None:
        await asyncio.sleep(0)  # The last message is handled before the next is read.
        if self.before_receiving:
            await self.before_receiving()
        try:
            while line := await self._reader.readline():
                with logs.ignoring(ValueError, RecursionError):  # Agents print stray lines too.
                    if isinstance(message := json.loads(line), dict):
                        return message
        except ValueError:
            self.is_overlong = True
        except OSError:
            pass
        return None

    async def close(self) -> None:
        self._writer.close()
