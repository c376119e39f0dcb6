"""`fork`: make a new workspace from the present state of another."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.paths import abbreviated
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.operations.workspaces.fork import fork


def fork_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="For the new workspace.")],
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a new workspace with this one's commits, files, task databases and conversation.

    The source may be running. Ignored files and the home stay behind, so `setup` runs again.

    Example: sandgate fork other-way -w fix-login
    """
    here = context()
    source = here.workspace(workspace)
    forked = fork(here, source, name)
    ws = forked.ws
    if as_json:
        names = {"name": ws.name, "source": source.name, "path": ws.clone}
        output.show_json(
            names | {"databases": forked.databases, "conversation": forked.conversation}
        )
    say(f"Forked '{source.name}' as '{ws.name}', in {abbreviated(ws.clone)}")
    for old, new in forked.databases.items():
        say(f"Its copy of the database {old} is {new}.")
    if forked.conversation:
        say(
            f"`agent-start{ws.flag} --continue` resumes {forked.conversation}'s conversation there."
        )
    else:
        say(f"`agent-start{ws.flag}` starts an agent there.")
