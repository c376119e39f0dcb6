"""`open` and `cp`: open the clone in an editor, and copy files into or out of the sandbox."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.base.text import count, list_briefly
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import console, say
from sandgate.operations.running.copy import copy_in, copy_out
from sandgate.operations.workspaces.editor import open_clone


def open_command(
    workspace: WorkspaceOption = None,
    editor: Annotated[str | None, typer.Option(help="Such as code, cursor or idea.")] = None,
) -> None:
    """Open the sandbox clone in a window of its own.

    The editor is --editor, the `editor` setting, an IDE on PATH, or $EDITOR.

    Example: sandgate open --editor cursor
    """
    here = context()
    open_clone(here, here.repository(workspace), editor)


def _sandbox_path(word: str) -> str | None:
    prefix, colon, path = word.partition(":")
    return (path or ".") if colon and prefix in ("", "sandbox") else None


def cp_command(
    source: Annotated[str, typer.Argument(help="A path here, or :PATH in the sandbox.")],
    target: Annotated[str, typer.Argument(help="The other one.")],
    workspace: WorkspaceOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files on the host.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a file or folder in or out. A sandbox path starts with a colon.

    It is relative to the workspace. Links are not followed, and do not come out.

    \b
    Examples:
      sandgate cp ~/Desktop/bug.png :
      sandgate cp :coverage/report.html ~/Downloads
    """
    inner_source, inner_target, here = _sandbox_path(source), _sandbox_path(target), context()
    if inner_source and not inner_target:
        ws = here.repository(workspace)
        copied = copy_out(here, ws, inner_source, Path(target), overwrite=overwrite)
    elif inner_target and not inner_source:
        copied = copy_in(here, here.repository(workspace), Path(source), inner_target)
    else:
        raise UsageError(
            "exactly one path must be in the sandbox", "start it with a colon: `:notes.txt`"
        )
    if copied.skipped:
        console.warn(f"left out links, git dirs and special files: {list_briefly(copied.skipped)}")
    if copied.inert:
        console.warn(
            f"files that are unsafe to open came out as inert copies: {list_briefly(copied.inert)}"
        )
    if as_json:
        output.show_json(copied)
    say(f"Copied {count(len(copied.files), 'file')} to {copied.destination}")
