"""A command on a terminal that outlasts the user's own. Its bytes pass through unchanged."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox.protocol import frames
from sandgate.sandbox.supervisor.clients.replay import Replay

_PIECE = 1 << 16
_ENTER = re.compile(rb"[\r\n]|\x1b\[13[;u]")  # The last is how some terminals send it.


async def pass_keys(link: Link, stream: Stream, on_enter: Callable[[], None]) -> None:
    with suppress(OSError):
        while keys := await link.read(_PIECE):
            if _ENTER.search(keys):
                on_enter()
            with suppress(OSError):  # The command has ended, and its last output is on the way.
                await stream.write(keys)


class _Viewer:
    def __init__(self) -> None:
        self.frames = asyncio.Queue[bytes](maxsize=4)  # An empty one is the end.
        self.is_replaced = asyncio.Event()


class Screen:
    def __init__(
        self, stream: Stream, resume: Callable[[], Awaitable[None]], on_enter: Callable[[], None]
    ) -> None:
        """`resume` continues the command, if it has been suspended."""
        self.exit_code: int | None = None
        self.ended = asyncio.Event()
        self.resume = resume
        self._on_enter = on_enter
        self._stream = stream
        self._replay = Replay()
        self._viewer: _Viewer | None = None

    async def _pass_on(self, kind: int, body: bytes) -> None:
        if kind == frames.STDOUT:
            self._replay.add(body)
        if self._viewer:
            await self._viewer.frames.put(frames.encode(kind, body))
        elif kind == frames.STOPPED:  # No shell is there to resume it.
            await self.resume()

    async def follow(self) -> None:
        """Until the command ends."""
        try:
            with suppress(OSError):
                while self.exit_code is None:
                    header = await self._stream.read_exactly(5)
                    size = int.from_bytes(header[1:])
                    if size > frames.MAX_FRAME:
                        break
                    body = await self._stream.read_exactly(size)
                    if header[0] == frames.EXIT:
                        self.exit_code = frames.exit_code(body)
                    else:
                        await self._pass_on(header[0], body)
        finally:
            self.ended.set()
            self._stream.close()
        if self._viewer:
            await self._viewer.frames.put(b"")

    async def _write(self, link: Link, viewer: _Viewer, earlier: bytes, *, has_ended: bool) -> None:
        with suppress(OSError):
            for start in range(0, len(earlier), _PIECE):
                await link.write(frames.encode(frames.STDOUT, earlier[start : start + _PIECE]))
            while not has_ended and (frame := await viewer.frames.get()):
                await link.write(frame)
            if self.exit_code is not None:
                await link.write(frames.encode(frames.EXIT, b"%d" % self.exit_code))

    async def show_on(self, link: Link) -> None:
        """Until the command ends, the link's other end closes, or another takes its place."""
        if self._viewer:
            self._viewer.is_replaced.set()
        viewer = self._viewer = _Viewer()
        writing = self._write(link, viewer, self._replay.output(), has_ended=self.ended.is_set())
        tasks = [
            asyncio.create_task(work)
            for work in (
                writing,
                pass_keys(link, self._stream, self._on_enter),
                viewer.is_replaced.wait(),
            )
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            if self._viewer is viewer:
                self._viewer = None
            while not viewer.frames.empty():  # `follow` may be waiting for room.
                viewer.frames.get_nowait()
