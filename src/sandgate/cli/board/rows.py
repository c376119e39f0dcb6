"""The table's cells and the lines around it. Pure. Only the terminal's own colours are used."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence

from rich.text import Text

from sandgate.base.text import count, list_briefly, printable
from sandgate.base.units import show_dollars
from sandgate.gateway.usage import Usage
from sandgate.operations.access.requests import Pending
from sandgate.operations.monitor import Row
from sandgate.operations.workspaces.status import Overview
from sandgate.workspace.model import DEFAULT
from sandgate.workspace.review.status import about_conflicts
from sandgate.workspace.transfer.conflict_marks import Marks

HEADINGS = ("WORKSPACE", "AGENT", "ACTIVITY", "TASK", "COMMITS", "SPEND", "ASKS")
# Yellow is hard to read on a light terminal.
NEEDS_USER = "bold magenta"
_STYLES = {"waiting": NEEDS_USER, "failed": "red", "working": "blue", "done": "green"}
_FIXED_WIDTHS = {"AGENT": 8, "ACTIVITY": 11, "COMMITS": 7, "SPEND": 6, "ASKS": 4}
_MARGINS = len(HEADINGS) + 2


def name_of(row: Row) -> str:
    return printable(f"{row.ws.original.name}/{row.ws.name}" if row.ws else row.slug)


def name_for_task(task: str, taken: Collection[str]) -> str:
    """A new workspace's name, from the first words of its task."""
    name = "-".join(re.findall(r"[a-z0-9]+", task.lower())[:3])[:24].rstrip("-") or "task"
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in {*taken, DEFAULT})


def widths(rows: Sequence[Row], total: int) -> list[int]:
    free = max(20, total - sum(_FIXED_WIDTHS.values()) - _MARGINS)
    name_width = min(max([9, *(len(name_of(row)) for row in rows)]), free // 2)
    chosen = _FIXED_WIDTHS | {"WORKSPACE": name_width, "TASK": free - name_width}
    return [chosen[heading] for heading in HEADINGS]


def _age(seconds: float) -> str:
    """An age in whole minutes, hours or days. Seconds would make an idle board redraw often."""
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f" {int(seconds // size)}{unit}" for size, unit in units if seconds >= size), "")


def _activity(found: Overview, now: float) -> tuple[str, str]:
    if found.edit_conflicts:
        return "conflict", NEEDS_USER
    if found.activity:
        return found.activity + _age(now - (found.active_at or now)), _STYLES[found.activity]
    if found.state != "running" and found.exit_code is not None:
        return (f"exit {found.exit_code}", "red") if found.exit_code else ("done", "green")
    return found.state, "blue" if found.state == "running" else "dim"


def _commits(found: Overview, marks: Marks | None) -> tuple[str, str]:
    if found.ahead is None:
        return "...", "dim"
    text = f"+{found.ahead}" if found.ahead else "none" if found.no_commits else "-"
    text += "*" if found.dirty else ""
    if marks:
        return f"{text} !", "red" if marks.with_base else NEEDS_USER
    return text, "" if found.ahead or found.dirty else "dim"


def _spend(usage: Usage) -> str:
    if not usage.tokens:
        return "-"
    return "?" if usage.usd is None else f"${usage.usd:.{2 if usage.usd < 99 else 0}f}"


def cells(row: Row, now: float) -> list[tuple[str, str]]:
    """The text and the style of each cell in a workspace's row."""
    found = row.overview
    if not found or row.problem:
        broken = [("-", "dim"), ("broken", "red"), (printable(row.problem), "")]
        return [(name_of(row), ""), *broken, *[("", "")] * 3]
    return [
        (name_of(row), "bold" if row.needs_user else ""),
        (printable(found.agent or "-"), "" if found.agent else "dim"),
        _activity(found, now),
        (printable(found.task), ""),
        _commits(found, row.conflicts),
        (_spend(found.usage), "" if found.usage.tokens else "dim"),
        (str(len(row.pending) or ""), NEEDS_USER),
    ]


def fitted(text: str, style: str, width: int, *, keeps_end: bool = False) -> Text:
    if keeps_end and len(text) > width:
        text = f"…{text[1 - width :]}"
    cell = Text(text, style, no_wrap=True)
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell + Text(" ")


def matching(rows: Sequence[Row], wanted: str) -> list[Row]:
    """The rows whose name, agent, activity or task have each of the wanted words."""

    def text_of(row: Row) -> str:
        conflict = "conflict" if row.conflicts else ""
        return " ".join([conflict, *(text for text, _ in cells(row, 0)[:4])]).casefold()

    words = wanted.casefold().split()
    return [row for row in rows if all(word in text_of(row) for word in words)]


def title(rows: Sequence[Row], wanted: str) -> Text:
    running = sum(bool(row.overview and row.overview.state == "running") for row in rows)
    needing_user = sum(row.needs_user for row in rows)
    line = Text.assemble(
        ("Sandgate", "bold"), f"  {count(len(rows), 'workspace')}, {running} running"
    )
    if needing_user:
        line += Text.assemble(
            ", ", (f"{needing_user} need{('s' if needing_user == 1 else '')} you", NEEDS_USER)
        )
    costs = [row.overview.usage.usd for row in rows if row.overview and row.overview.usage.tokens]
    if known := [cost for cost in costs if cost is not None]:
        line += Text(f", {'over ' if None in costs else ''}{show_dollars(sum(known))} spent")
    if wanted:
        line += Text(f"  {len(matching(rows, wanted))} match '{printable(wanted)}'", "bold")
    return line


def keys(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold"), f" {meaning}") for key, meaning in pairs)


def tabs(row: Row, views: Sequence[str], shown: str, width: int) -> Text:
    line = Text.assemble(("── ", "dim"), (name_of(row), "bold"), (" ──", "dim"))
    for view in views:
        line += Text.assemble(" ", (view, "bold underline" if view == shown else "dim"))
    return line + Text(f" {'─' * width}", "dim")


def conflict(row: Row | None) -> Text:
    if not (row and row.ws and row.overview):
        return Text()
    if row.overview.edit_conflicts:
        return Text(
            printable(about_conflicts(row.overview.edit_conflicts, row.ws.flag)), NEEDS_USER
        )
    marks = row.conflicts or Marks()
    rivals = [(row.ws.base, marks.with_base), *sorted(marks.with_others.items())]
    parts = [f"{name} ({list_briefly(paths, 2)})" for name, paths in rivals if paths]
    return Text(f"Conflicts with {list_briefly(parts, 3)}", "red") if parts else Text()


def queued(row: Row | None) -> Text:
    number = row.overview.queued if row and row.overview else 0
    return Text(f"The agent has yet to take {count(number, 'prompt')}") if number else Text()


def ports(row: Row | None) -> Text:
    found = row.overview if row else None
    if not found:
        return Text()
    parts = [
        Text(f"{inner} is at http://localhost:{outer}") for inner, outer in found.published.items()
    ]
    if found.unpublished:
        listed = list_briefly([str(port) for port in found.unpublished])
        offer = keys(("o", f"publish {found.unpublished[0]}"))
        parts.append(Text.assemble(f"Listening on {listed}  ", offer))
    if found.wanted_from_host:
        parts.append(Text(f"It tried your localhost:{found.wanted_from_host[0]}; see `status`"))
    return Text("   ").join(parts)


def question(each: Pending) -> Text:
    """The prompt for a request.

    The agent's reason is labelled as the agent's, and is cut short so that it cannot push the rest
    of the prompt off the screen.
    """
    lines = [Text(printable(each.summary), NEEDS_USER)]
    if each.request.reason:
        lines.append(Text(f"The agent says: {printable(each.request.reason)[:140]}"))
    lines.append(keys(("y", "allow"), ("r", "allow read-only"), ("n", "deny")))
    return Text("\n").join(lines)
