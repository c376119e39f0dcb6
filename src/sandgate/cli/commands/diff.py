"""diff: the sandbox's work, in the user's pager or difftool."""

from __future__ import annotations

from typing import Annotated

import typer
from msgspec import structs

from sandgate.base.errors import UsageError
from sandgate.base.serialization import Json
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspacesOption, context
from sandgate.cli.output import say
from sandgate.cli.show_diff import show_diff
from sandgate.operations.commits.diff import Diff, compare, diff, since


def _files(found: list[Diff]) -> list[Json]:
    return [
        structs.asdict(file) | {"path": each.prefix + file.path, "committed": part.committed}
        for each in found
        for part in each.parts
        for file in part.files
    ]


def _show(found: list[Diff], *, stat: bool, tool: bool) -> None:
    if not _files(found):
        say("No changes.")
    elif tool:
        for each in found:
            for part in each.parts:
                each.open_tool(part)
    else:
        show_diff(found, stat=stat)


def diff_command(
    paths: Annotated[list[str] | None, typer.Argument(help="From the repository's root.")] = None,
    workspace: WorkspacesOption = None,
    checkpoint: Annotated[
        str | None, typer.Option("--since", metavar="ID", help="Compare with that checkpoint.")
    ] = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files.")] = False,
    tool: Annotated[bool, typer.Option("--tool", help="Use your git difftool.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the work that the original lacks, committed or not. Or compare two workspaces.

    \b
    Examples:
      sandgate diff --stat
      sandgate diff -w first -w second
    """
    here, names = context(), workspace or []
    if len(names) > 2:
        raise UsageError("`diff` shows one workspace, or compares two", "give -w at most twice")
    if checkpoint is not None and len(names) == 2:
        raise UsageError("--since compares one workspace with its past", "give -w at most once")
    if checkpoint is not None:
        with since(
            here, here.repository(names[0] if names else None), checkpoint, paths or []
        ) as found:
            if as_json:
                output.show_json({"since": checkpoint, "files": _files(found)})
            else:
                _show(found, stat=stat, tool=tool)
        return
    if len(names) == 2:
        old, new = map(here.repository, names)
        with compare(here, old, new, paths or []) as found:
            if as_json:
                output.show_json({"from": old.name, "to": new.name, "files": _files(found)})
            else:
                _show(found, stat=stat, tool=tool)
        return
    with diff(here, here.repository(names[0] if names else None), paths or []) as (found, unsaved):
        if as_json:
            pairs = zip(found, unsaved, strict=True)
            files = [each.prefix + path for each, left in pairs for path in left.files]
            output.show_json({"files": _files(found), "uncommitted": files})
        elif not _files(found) and any(each.stranded for each in unsaved) and not paths:
            say("No changes that can be shown; see the warnings.")
        else:
            _show(found, stat=stat, tool=tool)
