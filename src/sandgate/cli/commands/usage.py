"""`usage`: the tokens and dollars that a workspace's model calls have used."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.serialization import to_plain
from sandgate.base.text import count, list_briefly
from sandgate.base.units import show_dollars
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context, refuse_together
from sandgate.cli.output import say
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.operations.access import spending
from sandgate.operations.audit import Day, spending_by_day

_HEADINGS = ("INPUT", "OF IT CACHED", "OUTPUT", "COST")
_NONE_COUNTED = "No model call has been counted. Calls with a subscription login cannot be."


def _row(name: str, part: Usage) -> list[str]:
    tokens = (part.input_tokens, part.cached_tokens, part.output_tokens)
    return [name, *(f"{number:,}" for number in tokens), part.cost]


def _show_all(days: list[Day], *, as_json: bool) -> None:
    total = usage.total(day.usage for day in days)
    if as_json:
        listed = [
            {
                "project": day.project,
                "original": day.original,
                "day": day.day,
                **to_plain(day.usage),
            }
            for day in days
        ]
        output.show_json({**to_plain(total), "days": listed})
    elif days:
        rows = [[day.project, *_row(day.day, day.usage)] for day in days]
        output.table(("PROJECT", "DAY", *_HEADINGS), [*rows, ["total", *_row("", total)]])
    else:
        say(_NONE_COUNTED)


def usage_command(
    workspace: WorkspaceOption = None,
    every: Annotated[
        bool, typer.Option("--all", help="Sum all workspaces, past ones too, by project and day.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the tokens and dollars that this workspace has used with brokered keys.

    Example: sandgate usage --json
    """
    refuse_together({"--all": every, "-w": bool(workspace)}, "choose one")
    here = context()
    if every:
        _show_all(spending_by_day(here.home), as_json=as_json)
        return
    found = spending.of_workspace(here, here.workspace(workspace))
    if as_json:
        output.show_json(
            {
                **to_plain(found.total),
                "by_model": found.by_model,
                "uncounted_calls": found.uncounted_calls,
                "estimated_calls": found.estimated_calls,
                "assumed_prices": found.assumed_prices,
            }
        )
        return
    if found.by_model:
        rows = [_row(*pair) for pair in (*found.by_model.items(), ("total", found.total))]
        output.table(("MODEL", *_HEADINGS), rows)
    else:
        say(_NONE_COUNTED)
    if found.uncounted_calls:
        say(f"This leaves out {count(found.uncounted_calls, 'call')} that could not be counted.")
    if found.estimated_calls:
        say(f"It has an estimate for {count(found.estimated_calls, 'call')} that gave no count.")
    if found.assumed_prices:
        models = list_briefly(found.assumed_prices)
        say(f"A high price is assumed for {models}. `prices` in the settings can give yours.")
    if found.limits.spend:
        say(f"limits.spend is {show_dollars(found.limits.spend)}.")
    if found.limits.tokens:
        say(f"limits.tokens is {found.limits.tokens:,}.")
