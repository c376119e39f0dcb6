"""The supervisor's end of the relay: the tunnel, and the requests that go through it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from sandgate.backends.base import Attachment, OutputChunk
from sandgate.base import serialization
from sandgate.base.errors import SandboxError
from sandgate.gateway.transport.tunnel import Handler, Stream, Tunnel
from sandgate.sandbox.protocol import relay as messages

A = TypeVar("A", bound=messages.Answer)
_MAX_ANSWER = 1 << 20
_TIMEOUT = 30
_START_TIMEOUT = 600  # During the start no agent has run, so silence can only mean a slow machine.


class Relay(Tunnel):
    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self._split: Callable[[bytes], Iterable[OutputChunk]] | None = None
        self.is_starting = True
        self.stderr_tail = b""  # The end of the container's stderr.

    async def connect(self, attachment: Attachment) -> None:
        self._split = attachment.split
        loop = asyncio.get_running_loop()
        await loop.create_unix_connection(lambda: self, sock=attachment.socket)

    def data_received(self, data: bytes) -> None:
        assert self._split
        for piece in self._split(data):
            if piece.is_stderr:
                self.stderr_tail = (self.stderr_tail + piece.data)[-1000:]
            else:
                super().data_received(piece.data)

    async def call(self, message: messages.Message) -> Stream:
        """Send a message on a new stream, and return the stream, which stays open."""
        stream = self.open()
        try:
            await stream.write(serialization.encode(message) + b"\n")
        except BaseException:
            stream.close()
            raise
        return stream

    async def _exchange(self, message: messages.Message) -> bytes:
        text = b""
        stream = await self.call(message)
        try:
            stream.write_eof()
            while len(text) < _MAX_ANSWER and (chunk := await stream.read()):
                text += chunk
        finally:
            stream.close()
        return text

    async def ask(self, message: messages.Message, kind: type[A]) -> A:
        timeout = _START_TIMEOUT if self.is_starting else _TIMEOUT
        try:
            async with asyncio.timeout(timeout):
                text = await self._exchange(message)
        except TimeoutError:
            raise TimeoutError(f"the sandbox is too slow: no answer in {timeout} seconds") from None
        try:
            answer: A = serialization.decode(text, kind)
        except serialization.MALFORMED:
            answer = kind(error="its answer is malformed")
        if answer.error is not None:
            raise SandboxError(
                f"the sandbox could not {type(message).__name__.lower()}: {answer.error}",
                "`sandgate recreate` gives a clean one",
            )
        return answer

    async def tell(self, message: messages.Message) -> None:
        await self.ask(message, messages.Answer)

    async def read(self, files: list[str]) -> str:
        """Read files in the sandbox. Returns the start of each, joined by newlines."""
        answer = await self.ask(messages.Read(files), messages.Contents)
        return "\n".join(answer.contents)

    async def dial(self, port: int) -> Stream:
        return await self.call(messages.Dial(port))
