"""`exec`, `shell`, `up` and `stop`: run commands in a sandbox, keep it running, and stop it."""

from __future__ import annotations

import os
import re
from typing import Annotated

import typer

from sandgate.base import logs
from sandgate.base.errors import UsageError
from sandgate.cli import output
from sandgate.cli.options import AsJson, Here, WorkspaceOption, agent_names, context
from sandgate.cli.output import say
from sandgate.cli.show_ending import exit_as
from sandgate.operations.running import commands
from sandgate.sandbox.protocol.control import Purpose


def _assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
        raise UsageError("-e does not start with a variable's name", "write -e NAME=VALUE")
    if not has_value and name not in os.environ:
        raise UsageError(f"-e names {name}, which your shell has not set", f"write -e {name}=VALUE")
    value = value if has_value else os.environ[name]
    logs.protect(value)
    return name, value


def exec_command(
    command: Annotated[
        list[str], typer.Argument(metavar="-- CMD...", help="The program, and its arguments.")
    ],
    workspace: WorkspaceOption = None,
    db: Annotated[
        bool, typer.Option("--db", help="Give it a task database in DATABASE_URL, then drop that.")
    ] = False,
    variables: Annotated[
        list[str] | None,
        typer.Option(
            "-e",
            "--env",
            metavar="NAME=VALUE",
            help="Set a variable. NAME alone passes yours. Repeatable.",
        ),
    ] = None,
    no_services: Annotated[
        bool, typer.Option("--no-services", help="Do not start the services.")
    ] = False,
    here: Here = None,
) -> None:
    """Run a command in the sandbox, and return its exit code.

    Example: sandgate exec -e CI=true -- npm test
    """
    purpose = Purpose.WORK_WITHOUT_SERVICES if no_services else Purpose.WORK
    call = commands.Invocation(command, dict(map(_assignment, variables or ())), here, purpose)
    if db:
        # Imported here because the Postgres driver is slow to load.
        from sandgate.operations.access import databases

        exit_as(databases.execute_with_database(context(), workspace, call))
    exit_as(commands.execute(context(), workspace, call))


def shell_command(workspace: WorkspaceOption = None, here: Here = None) -> None:
    """Open a shell in the sandbox.

    Example: sandgate shell -w fix-login
    """
    exit_as(commands.shell(context(), workspace, here))


def up_command(
    agent: Annotated[
        str | None,
        typer.Argument(help="Mount this agent's login and history.", autocompletion=agent_names),
    ] = None,
    here: Here = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Start the sandbox, and keep it running until `sandgate stop`.

    Example: sandgate up
    """
    up = commands.up(context(), workspace, agent, here)
    ws, info = up.ws, up.info
    if as_json:
        output.show_json(
            {
                "workspace": ws.name,
                "path": ws.clone,
                "container": info.container,
                "agent": info.agent,
                "published": info.published,
            }
        )
    say(f"The sandbox is up. `sandgate stop{ws.flag}` ends it.")
    for inner, outer in info.published.items():
        say(f"Its port {inner} is at http://localhost:{outer}")


def stop_command(
    workspace: WorkspaceOption = None,
    every: Annotated[bool, typer.Option("--all", help="Stop every project's sandboxes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop the sandbox and whatever runs in it. Commits and files stay.

    Example: sandgate stop -w fix-login
    """
    stopped = commands.stop(context(), workspace, every=every)
    if as_json:
        output.show_json({"stopped": stopped})
    say("Stopped." if stopped else "Nothing was running.")
