"""Options that many commands share."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from sandgate.errors import UsageError

T = TypeVar("T")


def not_empty(parameter: typer.CallbackParam, value: str | None) -> str | None:
    """An empty value usually comes from a variable that is not set. It must not mean the default."""
    if value == "":
        raise UsageError(f"{parameter.opts[0]} is empty", "give it a value, or leave it out")
    return value


Which = Annotated[
    str | None,
    typer.Option(
        "-w",
        "--workspace",
        metavar="NAME",
        help="Another of the project's workspaces.",
        callback=not_empty,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")]
AgentName = Annotated[
    str,
    typer.Argument(metavar="AGENT", help="claude, codex, opencode, gemini...", callback=not_empty),
]


def group(text: str) -> typer.Typer:
    return typer.Typer(help=text, add_completion=False, rich_markup_mode=None, no_args_is_help=True)


def parsed(parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"cannot use '{text}'", str(error)) from None
