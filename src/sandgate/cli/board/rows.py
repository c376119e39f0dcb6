"""The table's cells and the lines around it. Pure. Only the terminal's own colours are used."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from sandgate.base.text import count, list_briefly, printable
from sandgate.gateway.usage import Usage
from sandgate.operations.access.requests import Pending
from sandgate.operations.monitor import Row
from sandgate.operations.workspaces.status import Overview
from sandgate.workspace.review.status import about_conflicts

HEADINGS = ("WORKSPACE", "AGENT", "ACTIVITY", "TASK", "COMMITS", "SPEND", "ASKS")
# Yellow is hard to read on a light terminal.
NEEDS_USER = "bold magenta"
_STYLES = {"waiting": NEEDS_USER, "failed": "red", "working": "blue", "done": "green"}
_FIXED_WIDTHS = {"AGENT": 8, "ACTIVITY": 11, "COMMITS": 7, "SPEND": 6, "ASKS": 4}
_MARGINS = len(HEADINGS) + 2


def name_of(row: Row) -> str:
    return printable(f"{row.ws.original.name}/{row.ws.name}" if row.ws else row.slug)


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


def _commits(found: Overview) -> tuple[str, str]:
    if found.ahead is None:
        return "...", "dim"
    text = f"+{found.ahead}" if found.ahead else "none" if found.no_commits else "-"
    return text + ("*" if found.dirty else ""), "" if found.ahead or found.dirty else "dim"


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
        _commits(found),
        (_spend(found.usage), "" if found.usage.tokens else "dim"),
        (str(len(row.pending) or ""), NEEDS_USER),
    ]


def fitted(text: str, style: str, width: int, *, keeps_end: bool = False) -> Text:
    if keeps_end and len(text) > width:
        text = f"…{text[1 - width :]}"
    cell = Text(text, style, no_wrap=True)
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell + Text(" ")


def title(rows: Sequence[Row]) -> Text:
    running = sum(bool(row.overview and row.overview.state == "running") for row in rows)
    needing_user = sum(row.needs_user for row in rows)
    line = Text.assemble(
        ("Sandgate", "bold"), f"  {count(len(rows), 'workspace')}, {running} running"
    )
    if needing_user:
        line += Text.assemble(
            ", ", (f"{needing_user} need{('s' if needing_user == 1 else '')} you", NEEDS_USER)
        )
    return line


def keys(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold"), f" {meaning}") for key, meaning in pairs)


def tabs(row: Row, views: Sequence[str], shown: str, width: int) -> Text:
    line = Text.assemble(("── ", "dim"), (name_of(row), "bold"), (" ──", "dim"))
    for view in views:
        line += Text.assemble(" ", (view, "bold underline" if view == shown else "dim"))
    return line + Text(f" {'─' * width}", "dim")


def conflict(row: Row | None) -> Text:
    if not (row and row.ws and row.overview and row.overview.edit_conflicts):
        return Text()
    return Text(printable(about_conflicts(row.overview.edit_conflicts, row.ws.flag)), NEEDS_USER)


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
