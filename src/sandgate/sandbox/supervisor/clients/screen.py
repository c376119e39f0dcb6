"""The screen of a lasting command, which goes on when the user's terminal has gone.

A screen keeps the command's recent output, and replays it to the next terminal that attaches. Live
output passes through unchanged, since the client filters it.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable

from sandgate.base import logs
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox.protocol import frames
from sandgate.sandbox.protocol.terminal_modes import Modes

_PIECE = 1 << 16
# The escape sequence is how Enter arrives in kitty's keyboard protocol.
_ENTER = re.compile(rb"[\r\n]|\x1b\[13[;u]")


# A program may wait for the answers to these: where the cursor is, and which terminal this is.
_ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?1;2c", b"\x1b[0c": b"\x1b[?1;2c"}
_QUESTIONS = re.compile(b"|".join(map(re.escape, _ANSWERS)))
_MOST_ANSWERS = 8
_TERMINALS_ANSWER = re.compile(rb"(?:\x1b\[[?>]?[\d;]*[RcIO]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\))+")


MAX_BYTES = 1 << 20
# Sequences that a replay leaves out. A terminal would answer some of them again, and the program
# would take the answers for keys. Others would ring, notify or fill the clipboard a second time.
# The group matches any other command that ends in a bell, which is kept whole.
_NOT_REPLAYED = re.compile(
    rb"\x1b\[(?:[?>=]?[\d;]*[cn]|\?u|>\d*q|\??\d+\$p|[\d;]+t|\?\d+m)"
    rb"|\x1b\](?:(?:9|52|99|777|1337);[^\x07\x1b]*|[\d;]+\?)(?:\x07|\x1b\\)"
    rb"|\x1b(?:P[+$]q|_G)[^\x1b]*\x1b\\"
    rb"|(\x1b\][^\x07\x1b]*\x07)|\x07"
)


class Replay:
    def __init__(self) -> None:
        self._recent = bytearray()
        self._modes = Modes()  # The terminal modes set by the output that has been dropped.

    def add(self, output: bytes) -> None:
        self._recent += output
        if len(self._recent) > 2 * MAX_BYTES:
            escape = self._recent.find(b"\x1b", -MAX_BYTES)
            cut = escape if 0 <= escape < len(self._recent) - MAX_BYTES // 2 else -MAX_BYTES
            self._modes.see(bytes(self._recent[:cut]))
            del self._recent[:cut]

    def output(self) -> bytes:
        kept = _NOT_REPLAYED.sub(lambda match: match[1] or b"", bytes(self._recent))
        return self._modes.redo() + kept


async def pass_keys(
    link: Link, write: Callable[[bytes], Awaitable[None]], on_enter: Callable[[], None]
) -> None:
    with logs.ignoring(OSError):
        while keys := await link.read(_PIECE):
            if _ENTER.search(keys):
                on_enter()
            # A write fails if the command has ended. Keep reading, as its last output is on the
            # way.
            with logs.ignoring(OSError):
                await write(keys)


class _Viewer:
    def __init__(self) -> None:
        self.frames = asyncio.Queue[bytes](maxsize=4)  # An empty frame marks the end.
        self.is_replaced = asyncio.Event()


class Screen:
    def __init__(
        self, stream: Stream, resume: Callable[[], Awaitable[None]], on_enter: Callable[[], None]
    ) -> None:
        """`resume` continues the command, if it has been suspended."""
        self.exit_code: int | None = None
        self.ended = asyncio.Event()
        self.resume = resume
        self.on_output: Callable[[bytes], None] | None = None
        self.keyboard = asyncio.Lock()  # While Sandgate types, the user's keys wait.
        self.user_typed_at = 0.0
        self._on_enter = on_enter
        self._stream = stream
        self._replay = Replay()
        self._viewer: _Viewer | None = None

    async def _pass_on(self, kind: int, body: bytes) -> None:
        if kind == frames.STDOUT:
            self._replay.add(body)
            if self.on_output:
                self.on_output(body)
        if self._viewer:
            await self._viewer.frames.put(frames.encode(kind, body))
        elif kind == frames.STOPPED:
            # With no terminal attached, the user has no shell from which to resume the command.
            await self.resume()
        elif asked := _QUESTIONS.findall(body)[:_MOST_ANSWERS]:  # No terminal is there to answer.
            with logs.ignoring(OSError):
                async with asyncio.timeout(1):  # The program may not be reading.
                    await self._stream.write(b"".join(_ANSWERS[each] for each in asked))

    async def type(self, keys: bytes) -> None:
        """Type on the user's behalf."""
        if _ENTER.fullmatch(keys):
            self._on_enter()
        await self._stream.write(keys)

    async def _pass_users_keys(self, keys: bytes) -> None:
        if _TERMINALS_ANSWER.fullmatch(keys):  # The command may be waiting for it.
            await self._stream.write(keys)
            return
        async with self.keyboard:
            self.user_typed_at = time.monotonic()
            await self._stream.write(keys)

    def replayed(self) -> bytes:
        return self._replay.output()

    async def text(self, rows: int, columns: int) -> str:
        from sandgate.sandbox.supervisor.clients import screen_text  # pyte is slow to load.

        return await asyncio.to_thread(screen_text.render, self._replay.output(), rows, columns)

    async def follow(self) -> None:
        """Read the command's frames and pass them on, until the command ends."""
        try:
            with logs.ignoring(OSError):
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
        with logs.ignoring(OSError):
            for start in range(0, len(earlier), _PIECE):
                await link.write(frames.encode(frames.STDOUT, earlier[start : start + _PIECE]))
            while not has_ended and (frame := await viewer.frames.get()):
                await link.write(frame)
            if self.exit_code is not None:
                await link.write(frames.encode(frames.EXIT, b"%d" % self.exit_code))

    async def show_on(self, link: Link) -> None:
        """Show the screen on a client's connection, and pass that client's keys to the command.

        Returns when the command ends, the client closes, or another client takes its place.
        """
        if self._viewer:
            self._viewer.is_replaced.set()
        viewer = self._viewer = _Viewer()
        writing = self._write(link, viewer, self._replay.output(), has_ended=self.ended.is_set())
        tasks = [
            asyncio.create_task(work)
            for work in (
                writing,
                pass_keys(link, self._pass_users_keys, self._on_enter),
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
