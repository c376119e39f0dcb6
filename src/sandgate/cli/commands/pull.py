"""`pull` and `reset`: bring the original's commits into a workspace, or return to them."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.cli import output
from sandgate.cli.options import (
    AsJson,
    Detach,
    WorkspaceOption,
    Yes,
    context,
    not_empty,
    refuse_together,
)
from sandgate.cli.output import console, say
from sandgate.cli.show_pull import Puller
from sandgate.operations.commits.base import drift
from sandgate.operations.commits.pull import reset
from sandgate.operations.workspaces.locate import make_if_first


def pull_command(
    workspace: WorkspaceOption = None,
    branch: Annotated[
        str | None,
        typer.Option(
            help="Make this the base branch, and move the work onto it.", callback=not_empty
        ),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Catch all of the project's workspaces up.")
    ] = False,
    resolve: Annotated[
        bool, typer.Option("--resolve", help="Hand a conflict to the agent.")
    ] = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Bring the original's new commits into the sandbox, running or not.

    \b
    Examples:
      agent-pull
      agent-pull --all --resolve
    """
    if detach and not resolve:
        raise UsageError("--detach has no turn to leave", "add --resolve")
    refuse_together({"--all": every, "-w": bool(workspace)}, "choose one")
    refuse_together({"--all": every, "--branch": bool(branch)}, "choose one")
    here = context()
    puller = Puller(here, resolves=resolve, waits=not detach, as_json=as_json)
    if every:
        raise typer.Exit(puller.pull_every())
    make_if_first(here, workspace, branch)
    ws = here.workspace(workspace)
    puller.pull_one(ws, branch)
    moved_on = None if branch else drift(ws)
    if moved_on:
        console.note(f"{moved_on.summary}; `--branch {moved_on.current}` moves it")


def reset_command(
    workspace: WorkspaceOption = None, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Return the sandbox to the original's state. What it drops is kept under a ref.

    Example: sandgate reset
    """
    here = context()
    ws = here.workspace(workspace)
    output.confirm(
        "Reset the sandbox? Its work is kept under a ref.", yes=yes or not output.can_ask()
    )
    done = reset(here, ws)
    if as_json:
        output.show_json(done)
    say(f"The sandbox now matches {ws.base}.")
    if done.kept:
        say(f"To get the dropped work back, run in the sandbox clone: git merge {done.kept}")
