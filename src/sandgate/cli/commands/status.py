"""status and ls."""

from __future__ import annotations

import sys
import time
from typing import Annotated
from urllib.parse import urlsplit

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, context
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError
from sandgate.operations.workspaces import status
from sandgate.operations.workspaces.status import Broken, Details, Overview
from sandgate.paths import abbreviated
from sandgate.text import count, printable, some
from sandgate.units import show_duration

_HEADINGS = ("PROJECT", "WORKSPACE", "AGENT", "STATE", "COMMITS", "DIRTY", "REFUSED", "AGE")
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


def _show_details(found: Details) -> None:
    dirty = found.dirty
    published = [f"{inner} at localhost:{outer}" for inner, outer in found.published.items()]
    rows = [
        ("Workspace", f"{found.name} ({found.form}, {found.state})"),
        ("Clone", abbreviated(found.path)),
        ("Original", f"{abbreviated(found.original)}, branch {found.base}"),
        ("Branch", printable(found.branch or "detached") if found.branch != found.base else ""),
        ("To push", _to_push(found)),
        ("To pull", _to_pull(found)),
        ("Uncommitted", f"{count(len(dirty), 'file')}: {some(dirty)}" if dirty else ""),
        ("Also only here", "\n".join(found.elsewhere)),
        ("Published", some(published)),
        ("Refused", some(found.refused)),
    ]
    output.fields(rows)
    for warning in found.warnings:
        console.warn(warning)


def status_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """Show the workspace's unpushed commits, uncommitted files and warnings.

    Example: sandgate status --json
    """
    here = context()
    ws = here.workspace(workspace)
    found = status.describe(here, ws)
    if as_json:
        output.show_json(found)
    else:
        _show_details(found)
    if found.damaged:
        raise SandgateError(
            "the agent's git dir is damaged, so this may not be all of its work",
            f"`sandgate recreate{ws.flag}` repairs it, and keeps the commits and files",
        )


def _row(found: Overview | Broken) -> list[object]:
    age = show_duration(time.time() - found.created)
    if isinstance(found, Broken):
        return [found.project, found.name, "-", found.state, "+? -?", 0, 0, age]
    name, state = found.name, str(found.state)
    remote = urlsplit(found.engine or "").netloc.rpartition("@")[2]
    if remote and not str(found.engine).startswith("unix:"):
        name += f" @{remote}"
    if state == "stopped" and found.exit_code is not None:
        state = f"exit {found.exit_code}" if found.exit_code else "done"
    ahead = "?" if found.ahead is None else found.ahead
    behind = "?" if found.behind is None else found.behind
    work = [f"+{ahead} -{behind}", len(found.dirty), len(found.refused)]
    return [found.project, name, found.agent or "-", state, *work, age]


def _show_listing(listing: list[Overview | Broken], *, afresh: bool) -> None:
    if afresh and sys.stdout.isatty():
        sys.stdout.write(_CLEAR_SCREEN)
    if listing:
        output.table(_HEADINGS, map(_row, listing), {"running": "green", "broken": "red"})
    else:
        say("No workspaces yet. Run `agent-start` in a repository.")


def ls_command(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it live.")] = False,
    as_json: AsJson = False,
) -> None:
    """List every project's workspaces. COMMITS is +to push and -to pull.

    Example: sandgate ls --watch
    """
    while True:
        listing = status.list_all(context())
        if as_json:
            output.show_json(listing, line=watch)
        else:
            _show_listing(listing, afresh=watch)
        if not watch:
            return
        time.sleep(2)
