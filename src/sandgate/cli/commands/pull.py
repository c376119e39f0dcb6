"""`pull` and `reset`: bring the original's commits into a workspace, or return to them."""

from __future__ import annotations

from typing import Annotated

import typer
from msgspec import structs

from sandgate.base.text import count
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, Yes, context, not_empty
from sandgate.cli.output import console, say
from sandgate.cli.show_commits import in_gits_words
from sandgate.operations.commits.base import drift
from sandgate.operations.commits.pull import pull, reset
from sandgate.operations.workspaces.locate import make_if_first


def pull_command(
    workspace: WorkspaceOption = None,
    branch: Annotated[
        str | None,
        typer.Option(
            help="Make this the base branch, and move the work onto it.", callback=not_empty
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring the original's new commits into the sandbox, running or not.

    Example: agent-pull
    """
    here = context()
    make_if_first(here, workspace, branch)
    ws = here.workspace(workspace)
    pulled, base = pull(here, ws, branch), branch or ws.base
    if as_json:
        output.show_json(structs.asdict(pulled) | {"base": base})
    if pulled.how == "up-to-date":
        say(f"The sandbox is up to date with {base}.")
    else:
        say(f"Pulled {count(pulled.commits, 'commit')} from {base} ({in_gits_words(pulled.how)}).")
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
