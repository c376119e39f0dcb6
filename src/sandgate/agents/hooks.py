"""The pieces from which agents build their hooks.

Every hook runs `container/commands/report.py`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Literal

from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.serialization import Json

# `working` is reported when a tool's call ends. It describes no new step, but it shows that the
# agent is no longer waiting for the user.
StepKind = Literal["prompt", "tool", "working", "waiting", "done"]
_ARGUMENTS = ["-IS", f"{PROGRAMS}/report.py"]

# The start of a JavaScript plug-in, for agents that have plug-ins in place of hooks. Each report
# blocks, so that steps arrive in order and a step's checkpoint is taken before the agent goes on.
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
    """The hooks for these events, in the form that most agents read under `hooks`.

    Each key of `kinds` is EVENT or EVENT:MATCHER.
    """
    hooks: dict[str, list[Json]] = {}
    for key, kind in kinds.items():
        event, _, matcher = key.partition(":")
        group: Json = {"hooks": [{"type": "command", "command": command(kind)}]}
        hooks.setdefault(event, []).append(group | {"matcher": matcher} if matcher else group)
    return hooks
