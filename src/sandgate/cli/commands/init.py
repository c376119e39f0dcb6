"""`init`: make a workspace."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sandgate.base.serialization import Json
from sandgate.base.text import count, list_briefly
from sandgate.cli import first_start, output
from sandgate.cli.options import AsJson, WorkspaceOption, context, not_empty
from sandgate.cli.output import console, say
from sandgate.operations.context import Context
from sandgate.operations.proposal import project
from sandgate.operations.workspaces.init import init


def _propose(here: Context) -> Json:
    """Returns the proposed settings, unless they have been written."""
    original = here.project if here.folder.is_dir() else None
    if not original or project.has_own_settings(here, original):
        return {}
    proposal = project.make(here, original)
    if output.can_ask():
        return {} if first_start.ask(here, proposal) else proposal.settings
    first_start.show(proposal)
    if proposal.settings or proposal.devcontainer:
        say(
            f"To use this, {'save those settings and ' * bool(proposal.settings)}run `sandgate trust`."
        )
    return proposal.settings


def init_command(
    path: Annotated[Path | None, typer.Argument(help="The repository. Default: this one.")] = None,
    workspace: WorkspaceOption = None,
    branch: Annotated[
        str | None, typer.Option(help="The base branch. Default: the current.", callback=not_empty)
    ] = None,
    depth: Annotated[int | None, typer.Option(min=1, help="Give only this much history.")] = None,
    adopt: Annotated[
        Path | None, typer.Option(metavar="CLONE", help="Take over a plain clone's work.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace: a sandbox clone of one branch's committed work.

    For a project that has no .sandgate.yaml, it proposes one.

    \b
    Examples:
      sandgate init --branch main --depth 50
      sandgate init --adopt ~/git/sandboxes/project
    """
    here = context(path.resolve() if path else None)
    proposed = _propose(here)
    done = init(here, workspace, branch, depth, adopt.resolve() if adopt else None)
    ws, left_behind = done.ws, done.left_behind
    if done.is_new:
        say(f"Made a workspace on {ws.base}. Next: `agent-start{ws.flag}`.")
    if left_behind:
        console.note(
            f"{count(len(left_behind), 'uncommitted file')} stayed behind: {list_briefly(left_behind)}"
        )
    if as_json:
        output.show_json(
            {
                "name": ws.name,
                "path": ws.clone,
                "base": ws.base,
                "form": ws.form,
                "proposed": proposed,
            }
        )
    else:
        print(ws.clone)
