"""race: one task for several agents."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.errors import UsageError, parse_argument
from sandgate.base.units import parse_duration
from sandgate.cli import output, show_race, start_questions
from sandgate.cli.check_options import (
    CHECK_TIMEOUT,
    RoundsOption,
    TestsOption,
    UntilOption,
    parse_until,
)
from sandgate.cli.model_options import parse_choices
from sandgate.cli.options import AsJson, Yes, context, not_empty
from sandgate.cli.output import say
from sandgate.cli.show_cleared import show_cleared
from sandgate.config.globs import parse_pattern
from sandgate.operations.context import Context
from sandgate.operations.race import racing
from sandgate.operations.race.entries import RaceEntry, Rules


def _clear(here: Context, *, yes: bool, as_json: bool) -> None:
    def confirm(names: list[str]) -> None:
        output.confirm(f"Discard the work of {', '.join(names)}?", yes=yes or not output.can_ask())

    show_cleared(racing.clear(here, confirm), as_json=as_json)


def _run(here: Context, entries: list[RaceEntry], *, yes: bool, as_json: bool) -> None:
    try:
        for entry in {entry.record.agent: entry for entry in entries if not entry.run}.values():
            start_questions.offer_key(here, racing.choice_of(here, entry), yes=yes)
        ranked = racing.run(here, entries)
    except (KeyboardInterrupt, SystemExit):
        say()
        say(
            "The agents go on. `sandgate race --continue` judges them, and `stop -w NAME` ends one."
        )
        raise
    if as_json:
        output.show_json(show_race.as_json(ranked))
    else:
        show_race.show(ranked)
    raise typer.Exit(0 if ranked[0].can_win else 1)


def race_command(
    ctx: typer.Context,
    agents: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Name one twice for two tries.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option("-p", "--prompt", help="The task.", callback=not_empty)
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="Judges each result, in a fresh sandbox.", callback=not_empty
        ),
    ] = None,
    provider: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The key for all, or A,B for each.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help="The model for all, or A,B for each."),
    ] = None,
    until: UntilOption = None,
    rounds: RoundsOption = None,
    tests: TestsOption = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help=f"For each check; {CHECK_TIMEOUT} by default."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("-c", "--continue", help="Take up the latest race, or show it again.")
    ] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Discard the losers' work.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Give several agents one task, each in its own workspace, and rank the results.

    It lands nothing, and exits with 1 if no entry wins. Arguments after -- go to each agent.

    \b
    Examples:
      sandgate race --agents claude,codex -p "Fix the login" --check "npm test"
      sandgate race --agents pi,pi --model A,B -p "Fix it" --check "npm test"
      sandgate race --clear
    """
    here = context()
    names = [name.strip() for given in agents or () for name in given.split(",") if name.strip()]
    check = check or until
    has_rules = agents or prompt or check or tests or timeout or ctx.obj or rounds is not None
    if (resume or clear) and (resume == clear or has_rules or provider or model):
        raise UsageError("--continue and --clear each go alone", "leave the other options out")
    if clear:
        _clear(here, yes=yes, as_json=as_json)
    elif resume:
        _run(here, racing.latest(here), yes=yes, as_json=as_json)
    elif names and prompt and check:
        rules = Rules(
            prompt=prompt,
            check=check,
            timeout=parse_argument(parse_duration, timeout or CHECK_TIMEOUT),
            extra=ctx.obj,
            tests=[parse_argument(parse_pattern, pattern) for pattern in tests or ()],
            until=parse_until(until, rounds, tests, prompt, timeout),
        )
        choices = parse_choices(provider, model, len(names))
        start_questions.offer_trust(here, yes=yes)
        _run(here, racing.prepare(here, names, rules, choices), yes=yes, as_json=as_json)
    else:
        raise UsageError(
            "a race needs --agents, -p, and --check or --until",
            'try: sandgate race --agents claude,codex -p "Fix the login" --check "npm test"',
        )
