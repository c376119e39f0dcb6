"""The text that a terminal would show for a program's output, with what has scrolled off. Pure."""

from __future__ import annotations

import re
from typing import ClassVar

import pyte

_MOST_LINES = 20_000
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


def render(output: bytes, rows: int, columns: int) -> str:
    screen = _Screen(columns, rows)
    stream = _Stream(screen)
    plain = _NO_TEXT.sub(b"", _SWITCH_OF_SCREENS.sub(b"\x1b[2J\x1b[H", output))
    for piece in re.split(rb"(?=\x1b)", plain):
        try:
            stream.feed(piece)
        except (TypeError, ValueError, LookupError, UnboundLocalError):
            # A sequence had arguments that pyte does not take. pyte has reset its parser, so it can
            # go on.
            continue
    lines = [*screen.scrolled_off, *map(screen.row, range(rows))]
    return "\n".join(lines[-_MOST_LINES:]).rstrip()
