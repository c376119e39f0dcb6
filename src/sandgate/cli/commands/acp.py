"""`acp`: run an agent for an editor, over the Agent Client Protocol."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.cli import show_start
from sandgate.cli.model_options import MODEL_HELP, PROVIDER_HELP, parse_choice
from sandgate.cli.options import OptionalAgent, WorkspaceOption
from sandgate.cli.output import console
from sandgate.operations.acp import bridge
from sandgate.operations.acp.launch import Launcher


def acp_command(
    ctx: typer.Context,
    name: OptionalAgent = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Keep the agent's permission prompts.")
    ] = False,
    provider: Annotated[str | None, typer.Option(metavar="NAME", help=PROVIDER_HELP)] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Speak the Agent Client Protocol on stdin and stdout, for an editor.

    The editor runs this command, and the folder that it has open decides on the project. Arguments
    after -- go to the agent.

    Example: sandgate acp claude
    """
    provider, model = parse_choice(provider, model)
    if os.isatty(0):
        raise UsageError(
            "`sandgate acp` is for an editor to run",
            "name it as a custom agent there, or use `agent-start` on a terminal",
        )
    launcher = Launcher(
        agent=name,
        workspace=workspace,
        ask=ask,
        provider=provider,
        model=model,
        extra=ctx.obj,
        describe=show_start.as_text,
    )
    bridge.serve_stdio(Home.find(), launcher, console)
