"""Which events the user hears of, and in which words. Pure."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base.serialization import Json
from sandgate.config.addresses import join_port
from sandgate.sandbox.protocol.events import (
    ActivityChanged,
    Event,
    HostRequested,
    LimitReached,
    RunFinished,
)
from sandgate.sandbox.protocol.runs import STOPPED, AgentRun


class News(Struct, frozen=True):
    event: str
    text: str  # It may quote the sandbox.
    details: Json = {}


def _of_end(run: AgentRun, code: int) -> News | None:
    if run.ended == STOPPED or (run.interactive and (code == 0 or not run.awaits_attach)):
        return None  # The user ended it, or is looking at it.
    details = {"exit_code": code}
    if code:
        reason = run.ended.cause if run.ended else f"it exited with {code}"
        return News("failed", f"{run.agent} failed: {reason}", details)
    return News(
        "done", f"{run.agent} is done{'' if run.made_commits else ', with no commits'}", details
    )


def of(event: Event, run: AgentRun | None) -> News | None:
    """`run` is the one that is being recorded."""
    match event:
        case ActivityChanged(activity="waiting") if run and run.interactive:
            return News("waiting", f"{run.agent} waits for you: {run.step}".removesuffix(": "))
        case ActivityChanged(activity="done") if run and run.interactive:
            return News("done", f"{run.agent} has finished its turn")
        case RunFinished(exit_code=code) if run:
            return _of_end(run, code)
        case HostRequested(host=host, port=port):
            text = f"it asks for {join_port(host, port)}; see `sandgate requests`"
            return News("request", text, {"host": host, "port": port})
        case LimitReached(cause=cause):
            return News("limit", cause)
    return None
