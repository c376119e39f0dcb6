"""What the pane shows of the chosen workspace: its steps, its output or its diff."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice

from rich.text import Text

from sandgate.base.errors import SandgateError
from sandgate.base.text import printable
from sandgate.operations.commits.diff import Diff, diff
from sandgate.operations.context import Context
from sandgate.operations.monitor import Row
from sandgate.operations.running import runs
from sandgate.workspace.model import Workspace

VIEWS = ("steps", "output", "diff")
_MAX_LINES, _MAX_LINE_LENGTH = 500, 500
_SCREEN_REFRESH_SECONDS = 2
_DIFF_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def stamp(row: Row, view: str) -> object:
    """A value that changes whenever the view's content must be read again."""
    found = row.overview
    if not row.ws or not found:
        return row
    if view == "diff":
        return row.slug, view, found.head, found.ahead, found.dirty, found.active_at
    # No file changes when a detached agent's screen does, so the screen is read on a timer.
    tick = (
        time.monotonic() // _SCREEN_REFRESH_SECONDS if found.detached and view == "output" else None
    )
    return row.slug, view, row.problem, runs.stamp_of_output(row.ws), tick


def _patch(every: list[Diff]) -> Iterator[Text]:
    for found, part in ((each, part) for each in every for part in each.parts):
        yield Text(part.heading, "bold magenta")
        for line in found.patch(part):
            yield Text(
                printable(line[:_MAX_LINE_LENGTH], keep="\t"), _DIFF_STYLES.get(line[:1], "")
            )


def _diff(context: Context, ws: Workspace) -> list[Text]:
    with diff(context, ws, []) as (found, _):
        lines = list(islice(_patch(found), _MAX_LINES + 1))
    if len(lines) > _MAX_LINES:
        lines[-1] = Text(f"This is only the start. `sandgate diff{ws.flag}` shows all.", "bold")
    return lines or [Text("No changes.", "dim")]


def _recent(ws: Workspace, *, wants_steps: bool) -> list[Text]:
    steps = runs.recent_steps(ws) if wants_steps else []
    text = "\n".join(map(str, steps)) or runs.recent_output(ws)
    lines = [Text(line[:_MAX_LINE_LENGTH]) for line in text.splitlines()[-_MAX_LINES:]]
    return lines or [Text("Nothing yet.", "dim")]


def content(context: Context, row: Row, view: str) -> Text:
    if not row.ws or row.problem:
        return Text(printable(row.problem), "red")
    try:
        if view == "diff":
            return Text("\n").join(_diff(context, row.ws))
        return Text("\n").join(_recent(row.ws, wants_steps=view == "steps"))
    except (SandgateError, OSError) as error:
        return Text(printable(str(error)), "red")
