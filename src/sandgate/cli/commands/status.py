"""`status` and `ls`: show one workspace in detail, or all of them in a table."""

from __future__ import annotations

import sys
import time
from typing import Annotated
from urllib.parse import urlsplit

import typer

from sandgate.base.errors import SandgateError
from sandgate.base.paths import abbreviated
from sandgate.base.serialization import to_plain
from sandgate.base.text import count, first_line, list_briefly, printable
from sandgate.base.units import show_duration
from sandgate.cli import output, show_ports
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import console, say
from sandgate.cli.show_ending import about_check
from sandgate.operations.workspaces import status
from sandgate.operations.workspaces.status import Broken, Details, Listed, Overview
from sandgate.workspace import hidden

_HEADINGS = (
    "PROJECT",
    "WORKSPACE",
    "AGENT",
    "STATE",
    "COMMITS",
    "CONFLICTS",
    "DIRTY",
    "REFUSED",
    "AGE",
    "TOKENS",
    "COST",
    "ACTIVITY",
    "TASK",
)
# If the terminal is too narrow, these columns are dropped, in this order.
_SPARE = ("TOKENS", "AGE", "REFUSED", "COST", "DIRTY", "AGENT", "TASK")
_TASK_WIDTH = 60
_MOST_RIVALS = 2
_COLOURS = {"running": "green", "running (detached)": "green", "broken": "red"}
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def _to_push(found: Details) -> str:
    if not found.commits:
        return "nothing" if found.complete else "unknown: see the warnings"
    lines = [f"{commit.id[:7]} {printable(commit.subject[:200])}" for commit in found.commits[-10:]]
    return "\n".join([count(len(found.commits), "commit"), *lines])


def _to_pull(found: Details) -> str:
    if found.behind is None:
        return "unknown"
    return count(found.behind, "commit") if found.behind else "nothing"


def _base(found: Details, flag: str) -> str:
    move = f"`agent-pull{flag} --branch {found.checked_out or 'BRANCH'}` moves the workspace"
    if found.base_deleted:
        return f"{found.base}, which has been deleted; {move}"
    if found.checked_out:
        return f"{found.base}, but you have {found.checked_out} checked out; {move}"
    return found.base


def _conflict(found: Details, flag: str) -> str:
    if not found.conflicts:
        return ""
    return f"with {found.base}, in {list_briefly(found.conflicts)}; `agent-pull{flag} --resolve` hands it to the agent"


def _hidden(found: Details, flag: str) -> str:
    if found.hidden:
        return f"{list_briefly(found.hidden)}. {hidden.way_out(found.hidden, flag)}"
    return ""


def _history(found: Details, flag: str) -> str:
    back = f"; nothing is hidden now, so `sandgate recreate{flag}` brings it back"
    return hidden.COST + back * found.history_can_return if found.snapshots else ""


def _activity(found: Overview) -> str:
    if not found.activity or not found.active_at:
        return ""
    return f"{found.activity} {show_duration(max(0, time.time() - found.active_at))} ago"


def _latest_run(found: Details) -> str:
    ended = "" if found.exit_code is None else f"exit {found.exit_code}"
    parts = [found.agent, _activity(found), ended, ("no commits" if found.no_commits else "")]
    return ", ".join(filter(None, parts))


def _state(found: Overview) -> str:
    if found.state == "stopped" and found.exit_code:
        return f"exit {found.exit_code}"
    if found.exit_code == 0 and found.state != "running" and found.no_commits:
        return f"{'up' if found.state == 'up' else 'done'}, no commits"
    if found.state == "stopped" and found.exit_code == 0:
        return "done"
    return found.state + (" (detached)" if found.detached else "")


def _show_details(found: Details, flag: str, *, is_further: bool = False) -> None:
    has_own_branch = found.branch not in (found.base, found.name, found.lead and found.lead.name)
    dirty = found.dirty
    published = [f"{inner} at localhost:{outer}" for inner, outer in found.published.items()]
    rows = [
        ("With", found.project)
        if is_further
        else (
            "Workspace",
            f"{found.name} ({found.state}{(', detached' if found.detached else '')})",
        ),
        ("Sandbox", f"that of {found.lead.slug}" if found.lead and not is_further else ""),
        ("Clone", abbreviated(found.path)),
        ("Original", abbreviated(found.original)),
        ("Base", _base(found, flag)),
        ("Agent is on", printable(found.branch or "a detached HEAD") if has_own_branch else ""),
        ("Task", printable(found.task)),
        ("Latest run", _latest_run(found)),
        ("Check", about_check(found.until)),
        ("Queued", count(found.queued, "prompt") if found.queued else ""),
        ("Last step", printable(found.step)),
        ("To push", _to_push(found)),
        ("To pull", _to_pull(found)),
        ("Conflict", _conflict(found, flag)),
        ("Uncommitted", f"{count(len(dirty), 'file')}: {list_briefly(dirty)}" if dirty else ""),
        ("Also only here", "\n".join(found.elsewhere)),
        ("Published", list_briefly(published)),
        ("Listening", show_ports.served(found.unpublished, flag)),
        ("Refused", list_briefly(found.refused)),
        ("Tried", show_ports.wanted_from_host(found.wanted_from_host, flag)),
        ("Usage", str(found.usage) if found.usage.tokens else ""),
        ("History", _history(found, flag)),
        ("Hidden", _hidden(found, flag)),
    ]
    output.fields(rows)
    for warning in found.warnings:
        console.warn(f"in {found.project}, {warning}" if is_further else warning)


def status_command(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Show the workspace's unpushed commits, uncommitted files and warnings.

    Example: sandgate status --json
    """
    here = context()
    ws = here.repository(workspace)
    found, members = status.describe(here, ws), ws.read_members()
    of_members = [status.describe(here, member) for member in members]
    if as_json:
        output.show_json(to_plain(found) | {"with": of_members})
    else:
        _show_details(found, ws.flag)
        for member, details in zip(members, of_members, strict=True):
            output.result()
            _show_details(details, member.flag, is_further=True)
    if any(each.damaged for each in (found, *of_members)):
        raise SandgateError(
            "the agent's git dir is damaged, so this may not be all of its work",
            f"`sandgate recreate{ws.flag}` repairs it, and keeps the commits and files",
        )


def _row(found: Listed | Broken) -> list[object]:
    age = show_duration(time.time() - found.created)
    if isinstance(found, Broken):
        return [found.project, found.name, "-", found.state, "+? -?", "-", 0, 0, age]
    name = found.name
    remote = urlsplit(found.engine or "").netloc.rpartition("@")[2]
    if remote and not str(found.engine).startswith("unix:"):
        name += f" @{remote}"
    ahead = "?" if found.ahead is None else found.ahead
    behind = "?" if found.behind is None else found.behind
    spent = [f"{found.usage.tokens:,}", found.usage.cost] if found.usage.tokens else ["-", "-"]
    rivals = [*([found.base] if found.conflicts else []), *sorted(found.conflicts_with)]
    work = [
        f"+{ahead} -{behind}",
        list_briefly(rivals, _MOST_RIVALS) or "-",
        len(found.dirty),
        len(found.refused),
    ]
    doing = [_activity(found) or "-", first_line(found.task, _TASK_WIDTH) or "-"]
    return [found.project, name, found.agent or "-", _state(found), *work, age, *spent, *doing]


def _show_table(rows: list[list[object]]) -> None:
    """The column for conflicts appears only while there is one, and then outranks the activity."""
    headings, spare, column = list(_HEADINGS), [*_SPARE, "ACTIVITY"], _HEADINGS.index("CONFLICTS")
    if all(row[column] == "-" for row in rows):
        del headings[column], spare[-1]
        for row in rows:
            del row[column]
    output.table(headings, rows, _COLOURS, spare=spare, elastic="TASK")


def _show_listing(listing: list[Listed | Broken], *, afresh: bool) -> None:
    if afresh and sys.stdout.isatty():
        sys.stdout.write(_CLEAR_SCREEN)
    if listing:
        _show_table([*map(_row, listing)])
    else:
        say("No workspaces yet. Run `agent-start` in a repository.")


def ls_command(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it live.")] = False,
    project: Annotated[bool, typer.Option("--project", help="Only this project's.")] = False,
    as_json: AsJson = False,
) -> None:
    """List every project's workspaces. COMMITS is +to push and -to pull.

    CONFLICTS names the base branch, and the other workspaces, that those commits conflict with.

    Example: sandgate ls --watch
    """
    while True:
        listing = status.list_all(context(), only_project=project)
        if as_json:
            output.show_json(listing, line=watch)
        else:
            _show_listing(listing, afresh=watch)
        if not watch:
            return
        time.sleep(2)
