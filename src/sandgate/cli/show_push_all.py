"""Shows each step of `push --all`, and sums it up."""

from __future__ import annotations

from sandgate.base.serialization import Json
from sandgate.base.text import count
from sandgate.cli import output, show_push
from sandgate.cli.output import console, say
from sandgate.operations.commits.push import PushOutcome
from sandgate.operations.commits.push_part import Options
from sandgate.operations.context import Context
from sandgate.operations.push_all import Attempt, push_all
from sandgate.workspace.model import Workspace


def _as_json(attempt: Attempt) -> Json:
    return {
        "workspace": attempt.ws.name,
        **show_push.as_json(attempt.ws, attempt.outcome or PushOutcome([])),
        "passed_over": attempt.passed_over.cause if attempt.passed_over else None,
        "conflicts": attempt.conflicts,
        "left_out": attempt.left_out or None,
    }


def _sum_up(attempts: list[Attempt], *, dry_run: bool) -> None:
    landed = [each.ws.name for each in attempts if each.outcome and each.outcome.proposing]
    passed_over = [f"{e.ws.name}: {e.passed_over.cause}" for e in attempts if e.passed_over]
    left_out = [f"{each.ws.name}: {each.left_out}" for each in attempts if each.left_out]
    say()
    say(f"{count(len(landed), 'workspace')} {'would land' if dry_run else 'landed'}.", style="bold")
    rows = [
        ("Would land" if dry_run else "Landed", ", ".join(landed)),
        ("Passed over", "\n".join(passed_over)),
        ("Left out", "\n".join(left_out)),
    ]
    output.fields(rows, say)


def push_every(context: Context, options: Options, *, yes: bool, as_json: bool) -> int:
    """Returns the exit code."""
    if not yes and not options.dry_run:
        output.require_terminal_for_consent()

    def reviewer_for(ws: Workspace) -> show_push.Terminal:
        say()
        say(f"Workspace {ws.name}", style="cyan")
        return show_push.Terminal(context, ws, yes=yes, as_json=False)

    def show(attempt: Attempt) -> None:
        if attempt.passed_over:
            console.warn(f"passed over {attempt.ws.name}: {attempt.passed_over.summary}")
        elif attempt.outcome:
            show_push.show_result(attempt.outcome, attempt.ws.flag, dry_run=options.dry_run)

    attempts = push_all(context, options, reviewer_for, show)
    _sum_up(attempts, dry_run=options.dry_run)
    if as_json:
        output.show_json({"workspaces": [_as_json(attempt) for attempt in attempts]})
    return 1 if any(attempt.passed_over for attempt in attempts) else 0
