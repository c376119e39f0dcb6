"""`recreate` and `rm`: give a workspace a new volume and home, or remove the workspace."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.base.text import list_briefly
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, Yes, context
from sandgate.cli.output import say
from sandgate.cli.show_cleared import show_cleared
from sandgate.operations.workspaces.recreate import recreate
from sandgate.operations.workspaces.remove import remove, remove_landed

DiscardWork = Annotated[
    bool, typer.Option("--discard-work", help="Go ahead, even if work is lost.")
]


def recreate_command(
    workspace: WorkspaceOption = None, discard_work: DiscardWork = False, as_json: AsJson = False
) -> None:
    """Destroy the sandbox, and rebuild it from the settings.

    Commits, uncommitted files and the agent's settings stay. The home, the agent's git dir and
    ignored files go, and those that matter are first copied to the host. It refuses while a
    command runs. It also repairs a damaged sandbox or clone, and moves to the engine now set.

    Example: sandgate recreate
    """
    here = context()
    ws = recreate(here, here.workspace(workspace), discard_work=discard_work)
    if as_json:
        output.show_json({"name": ws.name, "path": ws.clone, "form": ws.form})
    say("Recreated the sandbox. `sandgate logout AGENT --purge` also empties an agent's volume.")


def _remove_landed(*, yes: bool, as_json: bool) -> None:
    def confirm(names: list[str]) -> None:
        question = f"Nothing would be lost with {', '.join(names)}. Remove?"
        output.confirm(question, yes=yes or not output.can_ask())

    show_cleared(remove_landed(context(), confirm), as_json=as_json)


def rm_command(
    workspace: WorkspaceOption = None,
    landed: Annotated[
        bool,
        typer.Option(
            "--landed", help="Each of this project's workspaces that has nothing to lose."
        ),
    ] = False,
    discard_work: DiscardWork = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Remove a workspace: its clone, home and databases. Logins stay.

    It refuses while anything exists only there, or could not be read. `sandgate status` lists that.

    \b
    Examples:
      sandgate rm -w fix-login --discard-work
      sandgate rm --landed
    """
    if landed and (workspace or discard_work):
        raise UsageError(
            "--landed chooses the workspaces itself, and loses no work",
            "leave -w and --discard-work out",
        )
    if landed:
        _remove_landed(yes=yes, as_json=as_json)
        return
    here = context()
    ws = here.repository(workspace)

    members = [member.original.name for member in ws.read_members()]

    def show(losses: list[str]) -> None:
        say(f"Removing '{ws.name}' loses:")
        for loss in losses:
            say(loss, "  - ")
        if discard_work:
            output.confirm("Discard it?", yes=yes or not output.can_ask())

    losses = remove(
        here, ws, discard_work=discard_work, discard_ignored=discard_work, on_losses=show
    )
    if as_json:
        output.show_json({"removed": ws.name, "discarded": losses})
    others = f" and that of {list_briefly(members)}" if members else ""
    say(f"Removed the workspace '{ws.name}', with its sandbox clone{others}.")
