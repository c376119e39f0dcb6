"""`usage`: the tokens and dollars that a workspace's model calls have used."""

from __future__ import annotations

from sandgate.base.serialization import to_plain
from sandgate.base.text import count, list_briefly
from sandgate.base.units import show_dollars
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.gateway.usage import Usage
from sandgate.operations.access import spending


def _row(name: str, part: Usage) -> list[str]:
    tokens = (part.input_tokens, part.cached_tokens, part.output_tokens)
    return [name, *(f"{number:,}" for number in tokens), part.cost]


def usage_command(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Show the tokens and dollars that this workspace has used with brokered keys.

    Example: sandgate usage --json
    """
    here = context()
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
        output.table(("MODEL", "INPUT", "OF IT CACHED", "OUTPUT", "COST"), rows)
    else:
        say("No model call has been counted. Calls with a subscription login cannot be.")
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
