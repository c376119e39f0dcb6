"""`path`: print the path of a workspace's clone, or of its original."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.operations.workspaces.locate import destination


def path_command(
    workspace: WorkspaceOption = None,
    other: Annotated[
        bool, typer.Option("--other", help="Inside a sandbox clone, print the original.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the sandbox clone's path.

    Example: git -C "$(sandgate path)" log
    """
    here = context()
    ws = here.repository(workspace)
    folder = destination(here, ws, other=other)
    if as_json:
        output.show_json({"path": ws.clone, "original": ws.original, "inside": ws.inside})
    else:
        print(folder)
