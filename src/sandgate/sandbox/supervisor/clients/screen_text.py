"""The text that a terminal would show for a program's output."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from typing import ClassVar

import pyte

from sandgate.sandbox.protocol.terminal_modes import Modes

_MOST_LINES = 20_000
_MOST_UNREAD = 1 << 20
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|[\]P_^X][^\x07\x1b]*\x1b?)?\Z")
_SWITCH_OF_SCREENS = re.compile(rb"\x1b\[\?(?:47|1047|1049)h")
# Colours, strings and private commands place no text, and pyte would print parts of some.
_NO_TEXT = re.compile(
    rb"\x1b\[[\d;:]*m|\x1b\[[<=>?][0-?]*[ -/]*[@-~]|\x1b\[[0-?]*[ -/]+[@-~]"
    rb"|\x1b[\]P_^X][^\x07\x1b]*(?:\x07|\x1b\\)"
)


class _Screen(pyte.Screen):
    def __init__(self, columns: int, rows: int) -> None:
        self.scrolled_off: list[str] = []
        super().__init__(columns, rows)

    def row(self, number: int) -> str:
        cells = self.buffer[number]
        return "".join(cells[column].data for column in range(max(cells, default=-1) + 1)).rstrip()

    def index(self) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        if top == 0 and self.cursor.y == bottom:
            self.scrolled_off.append(self.row(0))
        super().index()

    def scroll_up(self, lines: int = 1, *_: int) -> None:
        row, self.cursor.y = self.cursor.y, self.margins.bottom if self.margins else self.lines - 1
        for _line in range(min(lines or 1, self.lines)):
            self.index()
        self.cursor.y = row


class _Stream(pyte.ByteStream):
    csi: ClassVar = {**pyte.ByteStream.csi, "S": "scroll_up"}  # type: ignore[misc]
    events: ClassVar = pyte.ByteStream.events | {"scroll_up"}  # type: ignore[misc]


def _feed(stream: _Stream, output: bytes) -> None:
    plain = _NO_TEXT.sub(b"", _SWITCH_OF_SCREENS.sub(b"\x1b[2J\x1b[H", output))
    for piece in re.split(rb"(?=\x1b)", plain):
        try:
            stream.feed(piece)
        except (TypeError, ValueError, LookupError, UnboundLocalError):
            # A sequence had arguments that pyte does not take. pyte has reset its parser, so it can
            # go on.
            continue


def render(output: bytes, rows: int, columns: int) -> str:
    """The whole text, with what has scrolled off."""
    screen = _Screen(columns, rows)
    _feed(_Stream(screen), output)
    lines = [*screen.scrolled_off, *map(screen.row, range(rows))]
    return "\n".join(lines[-_MOST_LINES:]).rstrip()


class LiveText:
    """The visible rows of a screen that is read often. Each read draws only the new output."""

    def __init__(self, replayed: Callable[[], bytes]) -> None:
        self._replayed = replayed
        self._screen = _Screen(0, 0)
        self._stream = _Stream(self._screen)
        self._modes = Modes()
        self._unread: bytes | None = None  # None if the screen must be drawn from the start.

    def add(self, output: bytes) -> None:
        if self._unread is not None:
            self._unread = self._unread + output if len(self._unread) < _MOST_UNREAD else None

    @property
    def takes_pastes(self) -> bool:
        """Whether the program has asked its terminal to mark what is pasted."""
        return b"\x1b[?2004h" in self._modes.redo()

    def _draw(self, output: bytes) -> str:
        self._modes.see(output)
        _feed(self._stream, output)
        self._screen.scrolled_off.clear()
        return "\n".join(map(self._screen.row, range(self._screen.lines)))

    async def read(self, rows: int, columns: int) -> str:
        output = self._unread
        if output is None or (rows, columns) != (self._screen.lines, self._screen.columns):
            self._screen, self._modes = _Screen(columns, rows), Modes()
            self._stream, output = _Stream(self._screen), self._replayed()
        unfinished = _UNFINISHED.search(output)
        end = unfinished.start() if unfinished else len(output)
        self._unread = output[end:]
        return await asyncio.to_thread(self._draw, output[:end])
