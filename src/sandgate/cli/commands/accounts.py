"""`login`, `logout` and `import`: an agent's login and files, which a profile's projects share."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.agents.personal import Found
from sandgate.base.text import count
from sandgate.cli import output
from sandgate.cli.options import AgentName, AsJson, WorkspaceOption, Yes, context
from sandgate.cli.output import console, say
from sandgate.cli.show_ending import exit_as
from sandgate.operations.running import accounts


def login_command(
    ctx: typer.Context,
    name: AgentName,
    device: Annotated[bool, typer.Option("--device", help="Use a code, not a callback.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run the agent's own login. It serves all of this profile's projects.

    Unlike a brokered key, a login can be read inside the sandbox.

    Example: sandgate login codex
    """
    exit_as(accounts.login(context(), name, workspace, ctx.obj, device=device))


def logout_command(
    name: AgentName,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete its settings and history.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Delete an agent's login, in all of this profile's projects.

    Example: sandgate logout claude --purge
    """
    deleted = (accounts.purge if purge else accounts.logout)(context(), name, workspace)
    agent, profile = deleted.agent, deleted.profile
    if not deleted.anything:
        what = "volume" if purge else "login"
        console.note(
            f"nothing was deleted: {agent} has no {what} for the profile '{profile}' on this engine"
        )
    elif purge:
        say(f"Deleted {agent}'s volumes for the profile '{profile}'.")
    else:
        say(f"Logged {agent} out of the profile '{profile}'.")


def import_command(
    name: AgentName, yes: Yes = False, workspace: WorkspaceOption = None, as_json: AsJson = False
) -> None:
    """Copy your own instructions, skills and commands to an agent, for all projects.

    It lists them first. Settings files and credentials are never copied.

    Example: sandgate import claude
    """

    def confirm(found: Found) -> None:
        for path in found.files:
            say(f"  ~/{path}")
        for path, reason in found.left_out.items():
            console.note(f"leaving ~/{path} out: {reason}")
        if found.files:
            files = count(len(found.files), "file")
            output.confirm(f"Copy {files}, replacing any of those names?", yes=yes)

    found = accounts.import_setup(context(), name, workspace, confirm)
    if as_json:
        output.show_json({"copied": list(found.files), "left_out": found.left_out})
    say(f"Copied {count(len(found.files), 'file')} for {name}.")
