"""diff: the sandbox's work, in the user's pager or difftool."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, context
from sandgate.cli.output import say
from sandgate.cli.show_commits import stat_lines
from sandgate.git.commands import host_environment
from sandgate.operations.commits.diff import Diff, diff
from sandgate.serialization import Json
from sandgate.text import printable

_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def _lines(found: Diff, *, stat: bool) -> Iterator[str]:
    for part in found.parts:
        heading = "# Committed" if part.committed else "# Uncommitted"
        yield output.paint(heading, "yellow", sys.stdout)
        if stat:
            yield from stat_lines(part.files)
            continue
        for line in found.patch(part):
            yield output.paint(printable(line, keep="\t"), _STYLES.get(line[:1], ""), sys.stdout)


def _page(lines: Iterable[str], found: Diff) -> None:
    text = (f"{line}\n" for line in lines)
    pager = found.pager() if sys.stdout.isatty() else None
    if not pager or pager == "cat":
        sys.stdout.writelines(text)
        return
    env = {"LESS": "FRX", **host_environment()}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            pager, shell=True, stdin=subprocess.PIPE, text=True, env=env, cwd=found.original.path
        ) as shown,
    ):
        assert shown.stdin
        shown.stdin.writelines(text)


def _as_json(found: Diff) -> Json:
    files = []
    for part in found.parts:
        files += [file._asdict() | {"committed": part.committed} for file in part.files]
    return {"files": files, "uncommitted": found.unsaved.files}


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
    with diff(here, here.workspace(workspace), paths or []) as found:
        if as_json:
            output.show_json(_as_json(found))
        elif not found.parts and found.unsaved.stranded and not paths:
            say("No changes that can be shown; see the warnings.")
        elif not found.parts:
            say("No changes.")
        elif tool:
            for part in found.parts:
                found.open_tool(part)
        else:
            _page(_lines(found, stat=stat), found)
