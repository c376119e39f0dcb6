"""`login`, `logout` and `import`: an agent's login and files, which a profile's projects share."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.agents.personal import Found
from sandgate.base.errors import UsageError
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

    Unlike a brokered key, a login can be read inside the sandbox. Given the name of an MCP server
    with `oauth`, it logs in to that on this machine, and the token stays in your keyring.

    Example: sandgate login codex
    """
    here = context()
    if not accounts.names_mcp_server(here, name):
        exit_as(accounts.login(here, name, workspace, ctx.obj, device=device))
    from sandgate.operations.access import mcp_login  # It is slow to load.

    if device:
        raise UsageError("an MCP server's login needs a browser", "leave --device out")
    mcp_login.login(here, name)
    say(f"Logged in to {name}. Its token stays in your keyring.")


def logout_command(
    name: AgentName,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete its settings and history.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Delete an agent's or an MCP server's login, in all of this profile's projects.

    Example: sandgate logout claude --purge
    """
    here = context()
    if accounts.names_mcp_server(here, name):
        from sandgate.operations.access import mcp_login  # It is slow to load.

        say(f"Logged out of {name}." if mcp_login.logout(here, name) else f"{name} has no login.")
        return
    deleted = (accounts.purge if purge else accounts.logout)(here, name, workspace)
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
