"""The user's own instructions, skills and commands for an agent, without any credential."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sandgate.agents.base import Agent
from sandgate.base.filetree import desktop_files
from sandgate.config.globs import Globs
from sandgate.config.schema import DEFAULT_HIDE
from sandgate.workspace.review.findings import holds_secret

_MAX_BYTES = 10 * 1024**2
_CREDENTIALS = Globs(
    (*DEFAULT_HIDE, ".env*", "*credential*", "auth.json", "*creds*", "*token*.json", "secret*"),
    ignore_case=True,
)
_KEYS = Globs(
    ("*.pem", "*.key", "*.p12", ".npmrc", ".pypirc", ".ssh", ".aws", ".gnupg"), ignore_case=True
)


class Found(Struct, frozen=True):
    files: dict[str, Path]  # Each file on the host, by the path that it gets in the sandbox's home.
    left_out: dict[str, str]


def _reason_to_leave_out(name: str, path: Path) -> str:
    """Why the file must not be imported, or "" if it may be.

    Links are followed, since dotfiles often are links. So `path`, the link's target, is checked as
    well as `name`.
    """
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return "it is not a small plain file"
    names = (name, *path.parts[-2:])
    if any(found in globs for found in names for globs in (_CREDENTIALS, _KEYS)):
        return "its name suggests a credential"
    return "it seems to hold a key" if holds_secret(path.read_bytes()) else ""


def _files_below(root: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # A link has led in a circle.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [folder for folder in folders if folder not in (".git", "node_modules")]
        for name in names:
            if not desktop_files.includes(name):
                yield Path(parent, name)


def find(agent: Agent) -> Found:
    candidates = {}
    for relative in agent.imports:
        top, _, rest = relative.partition("/")
        moved_to = (
            os.environ.get(agent.folder_variables[top]) if top in agent.folder_variables else None
        )
        root = Path(moved_to or Path.home() / top) / rest
        if root.is_file():
            candidates[relative] = root
        for path in _files_below(root):
            candidates[f"{relative}/{path.relative_to(root)}"] = path
    found = Found({}, {})
    for name, path in sorted(candidates.items()):
        reason = _reason_to_leave_out(name, path.resolve())
        if reason:
            found.left_out[name] = reason
        else:
            found.files[name] = path.resolve()
    return found
