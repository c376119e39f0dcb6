"""Says how a prompt reaches the agent, and follows the turn that it begins."""

from __future__ import annotations

import sys

from sandgate.base.serialization import Json
from sandgate.cli.output import say
from sandgate.cli.show_run import print_output, summarize
from sandgate.operations.context import Context
from sandgate.operations.running import runs
from sandgate.operations.steering import tell
from sandgate.operations.steering.tell import Delivery, Told

_NEWS = {
    Delivery.TYPED: "{agent} gets it as soon as it is ready for a prompt.",
    Delivery.QUEUED: "{agent} gets it when its turn has ended.",
    Delivery.RESUMED: "{agent} has been resumed with it.",
}


def announce(told: Told, *, waits: bool) -> Json:
    news = _NEWS[told.delivery].format(agent=told.agent)
    if told.delivery is not Delivery.TYPED:
        news += " Ctrl-C leaves it working." if waits else f" Next: `sandgate wait{told.ws.flag}`."
    say(news)
    return {"workspace": told.ws.name, "agent": told.agent, "delivery": told.delivery}


def follow(context: Context, told: Told, *, as_json: bool, named: bool = False) -> Json:
    """Show the headless turn that the prompt begins, until the agent is done. Returns its summary."""
    ws = told.ws
    tell.wait_until_taken(context, told)
    run = runs.latest(ws)
    if run.detached:
        start = run.output_start if run.prompt_id == told.prompt.id else 0
        print_output(ws, follow=True, start=start, to=sys.stderr if as_json else sys.stdout)
    return summarize(ws, runs.wait(ws), as_json=as_json, named=named)
