"""The pieces from which each agent builds its hooks. They all run `container/commands/report.py`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Literal

from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.serialization import Json

# `working` is for the end of a tool's call, which says nothing new but ends a wait.
StepKind = Literal["prompt", "tool", "working", "waiting", "done"]
_ARGUMENTS = ["-IS", f"{PROGRAMS}/report.py"]

# For a plug-in. It waits, so that the steps arrive in order and after their checkpoints.
JAVASCRIPT = f"""\
import {{ spawnSync }} from "node:child_process";
const hook = (kind, event) =>
  spawnSync("{PYTHON}", [...{json.dumps(_ARGUMENTS)}, kind], {{ input: JSON.stringify(event) }});
const report = (kind, event = {{}}) => void hook(kind, event);
// Returns what the agent is to be told, if anything.
const reportPrompt = (prompt) =>
  JSON.parse(String(hook("prompt", {{ prompt }}).stdout ?? "") || "{{}}").additionalContext;
"""


def command(kind: StepKind) -> str:
    return " ".join([PYTHON, *_ARGUMENTS, kind])


def table(kinds: Mapping[str, StepKind]) -> dict[str, list[Json]]:
    """In the form that most agents read under `hooks`. Each key is EVENT or EVENT:MATCHER."""
    hooks: dict[str, list[Json]] = {}
    for key, kind in kinds.items():
        event, _, matcher = key.partition(":")
        group: Json = {"hooks": [{"type": "command", "command": command(kind)}]}
        hooks.setdefault(event, []).append(group | {"matcher": matcher} if matcher else group)
    return hooks
