"""Everything that commands print or ask: messages, tables, JSON, questions and progress.

Messages go to stderr and results to stdout. All text is made printable on the way. rich is slow to
load, so it is imported only to draw a table or a spinner.
"""

from __future__ import annotations

import json
import os
import sys
import termios
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any, TextIO

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.serialization import to_plain
from sandgate.base.text import printable

STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_MIN_ELASTIC_WIDTH = 12


def colours(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str, stream: TextIO) -> str:
    return f"\x1b[{STYLES[style]}m{text}\x1b[0m" if style and text and colours(stream) else text


def _wrapped(text: str, indent: int, stream: TextIO) -> list[str]:
    """Split text into lines, wrapping them only for a terminal, so that scripts get whole lines."""
    lines = printable(text, keep="\n\t").split("\n")
    if not stream.isatty():
        return lines
    width = (os.get_terminal_size(stream.fileno()).columns or 80) - indent
    if width < 30 or max(map(len, lines)) <= width:
        return lines
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [piece for line in lines for piece in wrapper.wrap(line) or [""]]


def _write(stream: TextIO, label: str, text: str, style: str) -> None:
    end = "\r\n" if stream.isatty() else "\n"  # An agent may have the terminal in raw mode.
    body = (end + " " * len(label)).join(_wrapped(text, len(label), stream))
    line = paint(label, style, stream) + body if label else paint(body, style, stream)
    stream.write(line + end)
    stream.flush()


def say(text: str = "", label: str = "", style: str = "") -> None:
    with suppress(OSError):  # The terminal may have closed.
        _write(sys.stderr, label, text, style)


def error(cause: str, hint: str = "") -> None:
    say(cause, "error: ", "red")
    if hint:
        say(hint, "hint:  ", "cyan")


def result(text: str = "", label: str = "", style: str = "") -> None:
    _write(sys.stdout, label, text, style)


class JsonResult:
    """The one JSON document that a command prints as it ends.

    A command may fail after it has a result, as a push does at a flagged change. The failure then
    joins that result, so that stdout never holds two documents.
    """

    def __init__(self) -> None:
        self.is_wanted = False  # The command line has --json.
        self.has_lines = False  # The command prints one document on each line.
        self.value: Any = None

    def note_failure(self, code: str, message: str, hint: str) -> None:
        if self.is_wanted:
            so_far = self.value if isinstance(self.value, dict) else {}
            self.value = so_far | {"error": {"code": code, "message": message, "hint": hint}}

    def finish(self) -> None:
        value, indent = self.value, None if self.has_lines else 2
        self.is_wanted, self.has_lines, self.value = False, False, None
        if value is not None:
            print(json.dumps(value, indent=indent), flush=True)


json_result = JsonResult()


def show_json(value: object, *, line: bool = False) -> None:
    """Set the command's result. With `line`, print one of a stream of results at once."""
    if line:
        json_result.has_lines = True
        print(json.dumps(to_plain(value)), flush=True)
    else:
        json_result.value = to_plain(value)


def fields(rows: Iterable[tuple[str, str]], write: Callable[..., None] = result) -> None:
    """Write each text beside its label, in two aligned columns. Rows with no text are left out."""
    shown = [(label, text) for label, text in rows if text]
    width = max((len(label) for label, _ in shown), default=0) + 2
    for label, text in shown:
        write(text, label.ljust(width), "dim")


def _screen_width() -> int:
    return (os.get_terminal_size(1).columns or 80) if sys.stdout.isatty() else sys.maxsize


def _fitted(lines: list[list[str]], spare: Sequence[str], elastic: str) -> list[list[str]]:
    """Fit a table to the terminal's width.

    The columns headed `spare` are dropped, in order, until the rest fit. The cells of the column
    headed `elastic` are then cut to the width that is left.
    """
    width = _screen_width()
    columns = list(zip_longest(*lines, fillvalue=""))

    def room() -> int:
        return width - sum(max(map(len, cells)) + 2 for cells in columns if cells[0] != elastic)

    for heading in spare:
        if room() < (_MIN_ELASTIC_WIDTH if elastic else -2):
            columns = [cells for cells in columns if cells[0] != heading]
    elastic_width = max(room(), _MIN_ELASTIC_WIDTH)
    columns = [
        tuple(
            cell if len(cell) <= elastic_width else f"{cell[: elastic_width - 3]}..."
            for cell in cells
        )
        if cells[0] == elastic
        else cells
        for cells in columns
    ]
    return [list(line) for line in zip(*columns, strict=True)]


def _table_with_wrapped_cells(lines: list[list[str]], styles: dict[str, str]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for heading in lines[0]:
        grid.add_column(Text(heading), overflow="fold")
    for line in lines[1:]:
        grid.add_row(*(Text(cell, styles.get(cell, "")) for cell in line))
    console = Console(force_terminal=colours(sys.stdout))
    with console.capture() as captured:
        console.print(grid)
    return captured.get()


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    styles: dict[str, str] | None = None,
    *,
    spare: Sequence[str] = (),
    elastic: str = "",
) -> None:
    """Print a table. `styles` maps a cell's exact text to its colour.

    In a narrow terminal, the `spare` columns may be dropped and the `elastic` column cut short.
    """
    from rich.cells import cell_len

    def padded(cell: str, width: int, is_heading: bool) -> str:
        style = "bold" if is_heading else (styles or {}).get(cell, "")
        return paint(cell, style, sys.stdout) + " " * (width - cell_len(cell))

    texts = [
        [printable("" if cell is None else str(cell)) for cell in row] for row in (headings, *rows)
    ]
    lines = _fitted(texts, spare, elastic)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > _screen_width():
        shown = _table_with_wrapped_cells(lines, styles or {}).splitlines()
    else:  # The table fits, so pad it by hand: rich would take a millisecond for each row.
        shown = [
            "  ".join(padded(*cell, line is lines[0]) for cell in zip(line, widths, strict=True))
            for line in lines
        ]
    print("\n".join(line.rstrip() for line in shown), flush=True)


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def ask(question: str) -> str:
    termios.tcflush(0, termios.TCIFLUSH)  # Keys typed before the question are no answer to it.
    sys.stderr.write(f"{printable(question)} ")
    sys.stderr.flush()
    answer = sys.stdin.readline()
    return answer.strip().lower() if answer else "no"  # Ctrl-D must not pass for Enter.


def agrees(question: str, *, usually: bool) -> bool:
    """Ask a yes-or-no question. `usually` is the answer that Enter alone gives."""
    answer = ask(f"{question} {'[Y/n]' if usually else '[y/N]'}")
    return answer in ("y", "yes") or (usually and not answer)


def require_terminal_for_consent() -> None:
    if not can_ask():
        raise SandgateError(
            "this needs your consent, and there is no terminal to ask on",
            "pass --yes",
            code="needs_consent",
        )


def confirm(
    question: str, *, yes: bool, detours: Mapping[str, tuple[str, Callable[[], None]]] | None = None
) -> None:
    """`detours` has further answers: what each does, and the function for that. It then asks again."""
    if yes:
        return
    require_terminal_for_consent()
    offers = ", ".join(f"{key} {does}" for key, (does, _) in (detours or {}).items())
    question += f" [y/N] ({offers})" if offers else " [y/N]"
    answer = ask(question)
    while detours and answer in detours:
        detours[answer][1]()
        answer = ask(question)
    if answer not in ("y", "yes"):
        raise SandgateError("cancelled; nothing changed", code="cancelled")


class Console(Reporter):
    def __init__(self) -> None:
        self._warned: set[str] = set()
        # Set by --yes. No question is then asked, and each gets its safe answer.
        self.asks_nothing = False

    def can_ask(self) -> bool:
        return can_ask() and not self.asks_nothing

    def agrees(self, question: str) -> bool:
        return agrees(question, usually=False)

    def tell(self, message: str) -> None:
        say(message)

    def note(self, message: str) -> None:
        say(message, "note: ", "cyan")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            say(message, "warning: ", "yellow")
        self._warned.add(message)

    def alert(self, message: str) -> None:
        """Send a desktop notification (OSC 9), and a bell for terminals that do not support it."""
        with suppress(OSError):
            if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
                os.write(2, f"\x1b]9;{printable(message)}\a\a".encode())

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        if not title:
            yield lambda line: None
        elif not colours(sys.stderr):
            say(f"{title}...")
            last = time.monotonic()

            def show_occasionally(line: str) -> None:
                nonlocal last
                if time.monotonic() - last > 5:
                    last = time.monotonic()
                    say(f"  {line[:76]}")

            yield show_occasionally
        else:
            from rich.console import Console as Rich
            from rich.text import Text

            began = time.monotonic()
            with Rich(stderr=True).status(Text(title)) as status:

                def show(line: str) -> None:
                    detail = f"  {time.monotonic() - began:.0f}s\n  {printable(line)[:76]}"
                    status.update(Text.assemble(title, (detail, "dim")))

                yield show


console = Console()
