"""The log of the steps that the latest agent has reported.

The reports come from inside the sandbox: show them, but never act on them.
"""

from __future__ import annotations

from time import localtime, strftime

from msgspec import Struct

from sandgate.agents.hooks import StepKind
from sandgate.base.paths import WorkspacePaths
from sandgate.base.storage import RecordLog
from sandgate.base.text import printable

_LABELS = {"prompt": "asked", "tool": "runs", "waiting": "waits", "done": "says"}
_MOST_LINES = 8


class Step(Struct, frozen=True):
    time: float
    kind: StepKind
    text: str

    def __str__(self) -> str:
        """The first line has the time, and the others are indented under its text."""
        start = f"{strftime('%H:%M:%S', localtime(self.time))}  {_LABELS.get(self.kind, ''):7}"
        lines = printable(self.text, keep="\n").split("\n")
        shown = [*lines[:_MOST_LINES], *(["..."] if len(lines) > _MOST_LINES else [])]
        return start + f"\n{' ' * len(start)}".join(shown)


def step_log(paths: WorkspacePaths) -> RecordLog[Step]:
    return RecordLog(paths.steps, Step)
