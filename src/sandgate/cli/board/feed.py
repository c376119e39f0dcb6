"""The threads that read the workspaces, so that neither git nor a lock holds up the screen."""

from __future__ import annotations

import threading
from collections.abc import Callable

from rich.text import Text
from textual.message import Message

from sandgate.cli.board import pane
from sandgate.operations.context import Context
from sandgate.operations.monitor import Monitor, Row

_PAUSE = 0.25


class NewRows(Message):
    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.rows = rows


class NewPane(Message):
    def __init__(self, slug: str, view: str, text: Text, *, is_first: bool) -> None:
        super().__init__()
        self.slug, self.view, self.text, self.is_first = slug, view, text, is_first


class Failed(Message):
    def __init__(self, error: Exception) -> None:
        super().__init__()
        self.error = error


class Feed:
    def __init__(self, context: Context, post: Callable[[Message], object]) -> None:
        self._context = context
        self._post = post
        self._monitor = Monitor(context)
        self._is_stopped = False
        self._wake_pane = threading.Event()
        self._wanted: tuple[Row | None, str] = (None, "")
        self._rows: list[Row] | None = None
        self._in_pane: tuple[str, str] | None = None
        self._pane_stamp: object = None

    def _read_rows(self) -> bool:
        rows = self._monitor.rows()
        if rows != self._rows:
            self._rows = rows
            self._post(NewRows(rows))
        return False

    def _read_pane(self) -> bool:
        row, view = self._wanted
        stamp = pane.stamp(row, view) if row else None
        if row and stamp != self._pane_stamp:
            is_first = self._in_pane != (row.slug, view)
            if is_first and view == "diff":
                self._post(NewPane(row.slug, view, Text("Reading...", "dim"), is_first=True))
            self._pane_stamp, self._in_pane = stamp, (row.slug, view)
            text = pane.content(self._context, row, view)
            self._post(NewPane(row.slug, view, text, is_first=is_first))
        return False

    def _repeat(self, step: Callable[[], bool], wake: threading.Event) -> None:
        """Call `step` until the feed stops. It returns True to be called again without a pause."""
        try:
            while not self._is_stopped:
                wake.clear()
                if not step():
                    wake.wait(_PAUSE)
        # Stop the board, which would otherwise look live while showing stale data.
        except Exception as error:
            self._post(Failed(error))

    def start(self) -> None:
        for step, wake in (
            (self._read_rows, threading.Event()),
            (self._monitor.catch_up, threading.Event()),
            (self._read_pane, self._wake_pane),
        ):
            threading.Thread(target=self._repeat, args=(step, wake), daemon=True).start()

    def choose(self, row: Row | None, view: str) -> None:
        self._wanted = row, view
        self._wake_pane.set()

    def stop(self) -> None:
        self._is_stopped = True
