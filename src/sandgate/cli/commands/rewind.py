"""`rewind`: list a workspace's checkpoints, and put its files back as one of them has them."""

from __future__ import annotations

import posixpath
import time
from typing import Annotated

import typer

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.text import count, first_line, list_briefly, printable
from sandgate.base.units import show_duration
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, Yes, context
from sandgate.cli.output import say
from sandgate.operations.commits.rewind import Listed, Rewound, checkpoints, rewind

_MAX_OFFERED = 20
_CAUSE_LABELS = {
    "start": "at the start",
    "prompt": "before a prompt",
    "tool": "before a tool call",
    "command": "after a command",
    "change": "the agent's files",
    "edit": "your edit",
    "staged": "you had staged",
    "rewind": "before going back",
}


def _show(listed: list[Listed]) -> None:
    now = time.time()
    rows = [
        (
            each.id,
            show_duration(max(0, now - each.at)),
            _CAUSE_LABELS[each.cause],
            printable(first_line(each.label)),
        )
        for each in listed
    ]
    output.table(("ID", "AGE", "MADE", "ABOUT"), rows, elastic="ABOUT")


def _offer(listed: list[Listed]) -> str:
    """Show recent checkpoints, and ask which one to rewind to.

    Each of the agent's writes makes a checkpoint. Only the latest few of those are shown, so that
    they do not crowd out the other kinds.
    """
    milestones = [each for each in listed if each.cause != "change"]
    chosen = [*milestones[:_MAX_OFFERED], *listed[: _MAX_OFFERED // 4]]
    _show([each for each in listed if each in chosen])
    answer = output.ask("Rewind to which? Type an ID, or press Enter to leave.")
    if answer in ("", "no", "q"):
        raise SandgateError("cancelled; nothing changed")
    return answer


def _what_changes(planned: Rewound) -> str:
    parts = (
        [f"{count(len(planned.paths), 'file')} ({list_briefly(planned.paths)})"]
        if planned.paths
        else []
    )
    if planned.moves_head:
        parts.append(f"HEAD (to {planned.head[:7]})" if planned.head else "HEAD")
    return " and ".join(parts)


def rewind_command(
    checkpoint: Annotated[
        str | None, typer.Argument(help="An ID; or `mine` or `agent`, to settle conflicts.")
    ] = None,
    paths: Annotated[list[str] | None, typer.Argument(help="From the repository's root.")] = None,
    workspace: WorkspaceOption = None,
    only_list: Annotated[bool, typer.Option("--list", help="List the checkpoints.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Put the files and HEAD back as a checkpoint has them, or only the given paths.

    It first makes a checkpoint of the present. On a terminal and with no ID, it offers the latest
    ones. `sandgate diff --since ID` shows what has changed since one.

    \b
    Examples:
      sandgate rewind
      sandgate rewind 12 src/app.py
    """
    if only_list and checkpoint:
        raise UsageError("--list changes nothing, so it takes no ID", "leave one of them out")
    here = context()
    ws = here.repository(workspace)
    if checkpoint is None:
        listed = checkpoints(here, ws)
        if as_json:
            output.show_json({"checkpoints": listed})
            return
        if only_list or not output.can_ask():
            _show(listed)
            return
        checkpoint = _offer(listed)

    def confirm(planned: Rewound) -> None:
        output.confirm(f"Put back {_what_changes(planned)}?", yes=yes)

    done = rewind(here, ws, checkpoint, [posixpath.normpath(path) for path in paths or []], confirm)
    if as_json:
        output.show_json(done)
    if not done.paths and not done.moves_head:
        say("Nothing differs, so nothing changed.")
    else:
        say(
            f"Put back {_what_changes(done)}. `sandgate rewind{ws.flag} {done.before}` undoes that."
        )
