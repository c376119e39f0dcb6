"""Receives the reports of an agent's hooks.

Any program in the sandbox can send such a report. So a report is only shown to the user, and used
to choose the moment of a checkpoint.
"""

from __future__ import annotations

import time
from typing import cast
from urllib.parse import parse_qs

from sandgate.agents.hooks import StepKind
from sandgate.base import logs
from sandgate.base.paths import WorkspacePaths
from sandgate.gateway.transport.outbound import Refusal
from sandgate.sandbox.protocol.control import ReportStep
from sandgate.sandbox.protocol.events import ActivityChanged
from sandgate.sandbox.protocol.runs import Activity
from sandgate.sandbox.protocol.steps import Step
from sandgate.sandbox.supervisor.clients.checkpoints import CheckpointRequests
from sandgate.sandbox.supervisor.clients.sessions import ClientSession, Sessions
from sandgate.sandbox.supervisor.events import Events
from sandgate.workspace.checkpoints import notice

PATH = "_activity"  # The URL path that the broker serves this at. No key's name can start with "_".
_MAX_TEXT = 1000
_ACTIVITIES: dict[str, Activity] = {
    "prompt": "working",
    "tool": "working",
    "working": "working",
    "waiting": "waiting",
    "done": "done",
}


def _to_show(text: str) -> str:
    return logs.mask(text[:_MAX_TEXT]).strip()


class ActivityReports:
    def __init__(
        self,
        paths: WorkspacePaths,
        sessions: Sessions,
        checkpoints: CheckpointRequests,
        events: Events,
    ) -> None:
        self._paths = paths
        self._checkpoints = checkpoints
        self._sessions = sessions
        self._events = events

    async def serve(self, query: str) -> str:
        """Take one hook's report. Returns the text that the hook is to pass to the agent."""
        given = parse_qs(query.removeprefix("?"))
        kind, text = given.get("kind", [""])[0], given.get("text", [""])[0]
        if kind not in _ACTIVITIES:
            raise Refusal(400, f"the kinds of step are {', '.join(_ACTIVITIES)}")
        recorder = self._sessions.recorder
        if recorder and recorder.run.in_editor and kind != "tool":
            return ""  # `sandgate acp` sees the turns themselves, and reports them.
        text = _to_show(text)
        self._note_step(cast(StepKind, kind), text)
        if kind == "tool":
            await self._checkpoints.before_tool(text)
        elif kind == "prompt":
            await self._checkpoints.before_prompt(text)
            news = notice.read(self._paths)
            notice.clear(self._paths)
            return news
        return ""

    async def from_editor(self, session: ClientSession, step: ReportStep) -> None:
        """Take a report of `sandgate acp`. It comes from the host, so its prompt is the user's."""
        if session.recorder:
            self._note_step(step.kind, _to_show(step.text))
        if step.kind == "prompt":
            await self._checkpoints.before_users_prompt(_to_show(step.text))
        elif step.kind == "tool":
            await self._checkpoints.before_tool(_to_show(step.text))

    def _note_step(self, kind: StepKind, text: str) -> None:
        recorder = self._sessions.recorder
        if not recorder:
            # No run is being recorded, as when the user started the agent from a shell inside.
            return
        activity, run = _ACTIVITIES[kind], recorder.run
        is_new = activity != run.activity
        if not is_new and activity != "working":  # Two hooks may report the same event.
            return
        step = Step(time.time(), kind, text)
        recorder.note_step(activity, step)
        if is_new:
            self._events.publish(ActivityChanged(run.agent, activity))
