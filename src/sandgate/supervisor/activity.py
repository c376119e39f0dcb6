"""Takes what an agent's hooks report. Anything inside can report, so it decides nothing."""

from __future__ import annotations

import time
from typing import cast
from urllib.parse import parse_qs

from sandgate import logs
from sandgate.agents.hooks import StepKind
from sandgate.gateway.transport.outbound import Refusal
from sandgate.protocol.events import ActivityChanged
from sandgate.protocol.runs import Activity
from sandgate.protocol.steps import Step
from sandgate.supervisor.clients.sessions import Sessions
from sandgate.supervisor.events import Events

PATH = "_activity"  # On the broker's port. No key's name can start so.
_MAX_TEXT = 1000
_ACTIVITIES: dict[str, Activity] = {
    "prompt": "working",
    "tool": "working",
    "working": "working",
    "waiting": "waiting",
    "done": "done",
}


class ActivityReports:
    def __init__(self, sessions: Sessions, events: Events) -> None:
        self._sessions = sessions
        self._events = events

    async def serve(self, query: str) -> None:
        given = parse_qs(query.removeprefix("?"))
        kind, text = given.get("kind", [""])[0], given.get("text", [""])[0]
        if kind not in _ACTIVITIES:
            raise Refusal(400, f"the kinds of step are {', '.join(_ACTIVITIES)}")
        recorder = self._sessions.recorder
        if not recorder:  # The agent was typed in a shell.
            return
        activity, run = _ACTIVITIES[kind], recorder.run
        is_new = activity != run.activity
        if not is_new and activity != "working":  # Two hooks may tell of one thing.
            return
        step = Step(time.time(), cast(StepKind, kind), logs.mask(text[:_MAX_TEXT]).strip())
        recorder.note_step(activity, step)
        if is_new:
            self._events.publish(ActivityChanged(run.agent, activity))
