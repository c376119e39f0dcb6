"""`pull` and `reset`: bring the original's commits into a workspace, or return to them."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.base.serialization import to_plain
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
    ws = here.repository(workspace)
    puller.pull_one(ws, branch)
    for each in ws.read_members() if branch else ws.repositories():
        if moved_on := drift(each):
            flag = each.flag if each is not ws else ""
            move = f"{flag} --branch {moved_on.current}".strip()
            console.note(each.named(f"{moved_on.summary}; `{move}` moves it"))


def reset_command(
    workspace: WorkspaceOption = None, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Return the sandbox to the original's state. What it drops is kept under a ref.

    Example: sandgate reset
    """
    here = context()
    ws = here.repository(workspace)
    output.confirm(
        "Reset the sandbox? Its work is kept under a ref.", yes=yes or not output.can_ask()
    )
    every = ws.repositories()
    results = [reset(here, each) for each in every]
    for each, done in zip(every, results, strict=True):
        label = f"{each.original.name}: " if every[1:] else ""
        say(f"The sandbox now matches {each.base}.", label)
        if done.kept:
            say(
                f"To get the dropped work back, run in the sandbox clone: git merge {done.kept}",
                label,
            )
    if as_json:
        own, *members = (to_plain(done) for done in results)
        named = [
            {"project": m.original.name, **done} for m, done in zip(every[1:], members, strict=True)
        ]
        output.show_json(own | {"with": named} if named else own)
