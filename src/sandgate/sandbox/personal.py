"""The user's own instructions, skills and commands for an agent, without any credential."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from sandgate.config.globs import Globs
from sandgate.config.schema import DEFAULT_HIDE
from sandgate.sandbox.agents import Agent
from sandgate.workspace.review.findings import holds_secret

_MAX_BYTES = 10 * 1024**2
_CREDENTIALS = Globs(
    (*DEFAULT_HIDE, ".env*", "*credential*", "auth.json", "*creds*", "*token*.json", "secret*"),
    ignore_case=True,
)
_KEYS = Globs(
    ("*.pem", "*.key", "*.p12", ".npmrc", ".pypirc", ".ssh", ".aws", ".gnupg"), ignore_case=True
)
_MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME", ".config": "XDG_CONFIG_HOME"}


class Found(NamedTuple):
    files: dict[str, Path]  # By their path in the sandbox's home.
    left_out: dict[str, str]


def _objection(name: str, path: Path) -> str:
    """Links are followed, since dotfiles often are links; so the target's name counts too."""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return "it is not a small plain file"
    names = (name, *path.parts[-2:])
    if any(found in globs for found in names for globs in (_CREDENTIALS, _KEYS)):
        return "its name suggests a credential"
    return "it seems to hold a key" if holds_secret(path.read_bytes()) else ""


def find(agent: Agent) -> Found:
    candidates = {}
    for relative in agent.setup:
        top, _, rest = relative.partition("/")
        root = Path(os.environ.get(_MOVED_BY.get(top, ""), Path.home() / top)) / rest
        if root.is_file():
            candidates[relative] = root
        visited = set()
        for parent, folders, names in os.walk(root, followlinks=True):
            repeated = (real := os.path.realpath(parent)) in visited
            visited.add(real)
            folders[:] = (
                [] if repeated else [f for f in folders if f not in (".git", "node_modules")]
            )
            for path in (Path(parent, name) for name in ([] if repeated else names)):
                candidates[f"{relative}/{path.relative_to(root)}"] = path
    resolved = {name: path.resolve() for name, path in sorted(candidates.items())}
    left_out = {name: why for name, path in resolved.items() if (why := _objection(name, path))}
    return Found({name: path for name, path in resolved.items() if name not in left_out}, left_out)
