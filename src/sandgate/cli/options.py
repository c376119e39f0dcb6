"""Options that many commands share."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from sandgate.errors import UsageError

T = TypeVar("T")
Which = Annotated[
    str | None,
    typer.Option("-w", "--workspace", metavar="NAME", help="Another of the project's workspaces."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")]
AgentName = Annotated[
    str, typer.Argument(metavar="AGENT", help="claude, codex, opencode, gemini...")
]


def group(text: str) -> typer.Typer:
    return typer.Typer(help=text, add_completion=False, rich_markup_mode=None, no_args_is_help=True)


def parsed(parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"cannot use '{text}'", str(error)) from None
