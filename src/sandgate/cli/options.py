"""Options that many commands share, and the context in which every command runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.cli.output import console
from sandgate.operations.context import Context
from sandgate.workspace import lookup


def context(folder: Path | None = None) -> Context:
    return Context(Home.find(), console, folder)


def not_empty(ctx: typer.Context, parameter: typer.CallbackParam, value: str | None) -> str | None:
    """Refuse an empty value, which usually comes from an unset variable by mistake."""
    if value == "" and not ctx.resilient_parsing:
        raise UsageError(f"{parameter.opts[0]} is empty", "give it a value, or leave it out")
    return value


def refuse_together(flags: dict[str, bool], hint: str) -> None:
    if all(flags.values()):
        raise UsageError(f"{' and '.join(flags)} do not go together", hint)


def _none_empty(
    ctx: typer.Context, parameter: typer.CallbackParam, values: list[str] | None
) -> list[str]:
    for value in values or ():
        not_empty(ctx, parameter, value)
    return list(dict.fromkeys(values or ()))


def _workspace_names() -> list[str]:
    with logs.ignoring(SandgateError):
        siblings, _ = lookup.locate(Home.find(), context().folder)
        return [ws.name for ws in siblings]
    return []


def agent_names() -> list[str]:
    from sandgate.operations import settings  # Only completion needs the settings here.

    with logs.ignoring(SandgateError):
        return settings.agent_names(context(), context().project)
    return []


WorkspaceOption = Annotated[
    str | None,
    typer.Option(
        "-w",
        "--workspace",
        metavar="NAME",
        help="Another of the project's workspaces.",
        callback=not_empty,
        autocompletion=_workspace_names,
    ),
]
WorkspacesOption = Annotated[
    list[str] | None,
    typer.Option(
        "-w",
        "--workspace",
        metavar="NAME",
        help="Another of the project's workspaces. Repeatable.",
        callback=_none_empty,
        autocompletion=_workspace_names,
    ),
]
Here = Annotated[
    bool | None,
    typer.Option(
        "--here/--no-here",
        help="Start in this sub-folder, with its tools, or at the root.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Detach = Annotated[bool, typer.Option("-d", "--detach", help="Do not wait for the agent's turn.")]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")]
OptionalAgent = Annotated[
    str | None,
    typer.Argument(
        metavar="[AGENT]", help="claude, codex, opencode, gemini...", autocompletion=agent_names
    ),
]
AgentName = Annotated[
    str,
    typer.Argument(
        metavar="AGENT",
        help="claude, codex, opencode, gemini...",
        callback=not_empty,
        autocompletion=agent_names,
    ),
]
