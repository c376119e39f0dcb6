"""The supervisor's end of the relay: the engine's framing, and the requests that it can make."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sandgate.errors import SandboxError
from sandgate.gateway.transport.tunnel import Handler, Stream, Tunnel
from sandgate.records import Json

_MAX_ANSWER = 1 << 20
_PATIENCE = 30


class Relay(Tunnel):
    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self._header, self._left = b"", 0
        self.last_words = b""  # The end of the container's stderr.

    def data_received(self, data: bytes) -> None:
        """The engine puts eight bytes before each piece, to tell stdout from stderr."""
        at = 0
        while at < len(data):
            if not self._left:
                start = self._header if len(self._header) < 8 else b""
                self._header = start + data[at : at + 8 - len(start)]
                at += 8 - len(start)
                self._left = int.from_bytes(self._header[4:]) if len(self._header) == 8 else 0
                continue
            piece = data[at : at + self._left]
            at += len(piece)
            self._left -= len(piece)
            if self._header[0] == 1:
                super().data_received(piece)
            else:
                self.last_words = (self.last_words + piece)[-1000:]

    async def call(self, op: str, **fields: Any) -> Stream:
        stream = self.open()
        try:
            await stream.write(json.dumps({"op": op, **fields}).encode() + b"\n")
        except BaseException:
            stream.close()
            raise
        return stream

    async def ask(self, op: str, **fields: Any) -> Json:
        answer = b""
        async with asyncio.timeout(_PATIENCE):
            stream = await self.call(op, **fields)
            try:
                stream.write_eof()
                while len(answer) < _MAX_ANSWER and (chunk := await stream.read()):
                    answer += chunk
            finally:
                stream.close()
        try:
            reply = dict(json.loads(answer))
        except (ValueError, TypeError, RecursionError):
            reply = {"error": "its answer is malformed"}
        if "error" in reply:
            raise SandboxError(
                f"the sandbox could not {op}: {reply['error']}",
                "`sandgate recreate` gives a clean one",
            )
        return reply

    async def read(self, files: Sequence[str]) -> str:
        """The start of each file, joined."""
        return str((await self.ask("read", files=files)).get("contents"))

    async def dial(self, port: int) -> Stream:
        return await self.call("dial", port=port)

    async def run(
        self, name: str, argv: Sequence[str], env: Mapping[str, str], cwd: str, size: str
    ) -> Stream:
        fields = [size, cwd, str(len(argv)), *argv, *(f"{k}={v}" for k, v in env.items())]
        return await self.call("run", id=name, request=os.fsencode("\0".join(fields)).hex())
