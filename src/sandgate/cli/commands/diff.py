"""diff: the sandbox's work, in the user's pager or difftool."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, context
from sandgate.cli.output import say
from sandgate.cli.show_diff import show_diff
from sandgate.operations.commits.diff import Diff, diff
from sandgate.serialization import Json
from sandgate.workspace.review.unsaved import Unsaved


def _as_json(found: Diff, unsaved: Unsaved) -> Json:
    files = []
    for part in found.parts:
        files += [file._asdict() | {"committed": part.committed} for file in part.files]
    return {"files": files, "uncommitted": unsaved.files}


def diff_command(
    paths: Annotated[list[str] | None, typer.Argument(help="From the repository's root.")] = None,
    workspace: Which = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files.")] = False,
    tool: Annotated[bool, typer.Option("--tool", help="Use your git difftool.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the work that the original lacks, committed or not.

    Example: sandgate diff --stat
    """
    here = context()
    with diff(here, here.workspace(workspace), paths or []) as (found, unsaved):
        if as_json:
            output.show_json(_as_json(found, unsaved))
        elif not found.parts and unsaved.stranded and not paths:
            say("No changes that can be shown; see the warnings.")
        elif not found.parts:
            say("No changes.")
        elif tool:
            for part in found.parts:
                found.open_tool(part)
        else:
            show_diff(found, stat=stat)
