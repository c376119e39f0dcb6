"""The options with which `start` and `race` have an agent go on until a check passes."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.errors import UsageError, parse_argument
from sandgate.base.units import parse_duration
from sandgate.cli.options import not_empty
from sandgate.config.globs import parse_pattern
from sandgate.sandbox.protocol.agenda import Until

CHECK_TIMEOUT, _ROUNDS = "30m", 3

UntilOption = Annotated[
    str | None,
    typer.Option(
        "--until",
        metavar="CMD",
        help="Check each turn in a fresh sandbox, and send a failure back.",
        callback=not_empty,
    ),
]
RoundsOption = Annotated[
    int | None,
    typer.Option("--rounds", metavar="N", help=f"How often --until does so; {_ROUNDS} by default."),
]
TestsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--tests", metavar="PATTERN", help="More files that are tests; !PATTERN for none."
    ),
]


def parse_until(
    check: str | None,
    rounds: int | None,
    tests: list[str] | None,
    prompt: str | None,
    timeout: str | None = None,
) -> Until | None:
    if not check:
        if rounds is not None:
            raise UsageError("--rounds has no check to apply to", "add --until CMD")
        return None
    if prompt is None:
        raise UsageError("--until is for a headless agent", "give the task with -p PROMPT")
    if rounds is not None and rounds < 0:
        raise UsageError(f"--rounds cannot be {rounds}", "give 0 or more")
    return Until(
        check=check,
        rounds=_ROUNDS if rounds is None else rounds,
        timeout=parse_argument(parse_duration, timeout or CHECK_TIMEOUT),
        tests=[parse_argument(parse_pattern, pattern) for pattern in tests or ()],
        first_prompt=prompt,
    )
