"""Follows an original that has been renamed or moved, without running git."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate import records
from sandgate.home import Home
from sandgate.workspace import model
from sandgate.workspace.model import Workspace

_RECORD = "original.json"


def _mark(original: Path) -> str | None:
    """What a move keeps, and what no other repository has: not even a fresh clone of this one."""
    git_dir = original / ".git"
    try:
        if git_dir.is_file():  # A linked worktree, whose git dir stays where it is.
            return git_dir.read_text(errors="surrogateescape")
        oldest = git_dir / "description"  # Written once, when the repository is made.
        oldest = oldest if oldest.exists() else git_dir / "objects/info"
        return f"{oldest.stat().st_mtime_ns} {os.stat(git_dir).st_ino}"
    except OSError:
        return None


def _remembered(ws: Workspace) -> str | None:
    return records.read(ws.host / _RECORD).get("mark")


def remember(ws: Workspace) -> None:
    if (mark := _mark(ws.original)) != _remembered(ws):
        records.write(ws.host / _RECORD, {"mark": mark})


def orphans(home: Home) -> list[Workspace]:
    return [ws for ws in model.every(home) if not os.path.lexists(ws.original / ".git")]


def relink(ws: Workspace, original: Path) -> Workspace:
    from sandgate.config import load

    load.carry_trust(ws.home, ws.original, original)
    ws = ws.save(original=original)
    remember(ws)
    return ws


def follow(home: Home, path: Path) -> list[Workspace]:
    """If the repository at `path` has workspaces under a former path, they follow it here.

    Returns them as they were.
    """
    known, lineage = model.every(home), (path, *path.parents)
    if any(ws.clone in lineage for ws in known):
        return []
    root = next((folder for folder in lineage if (folder / ".git").exists()), None)
    if not root or any(ws.original == root for ws in known) or not (mark := _mark(root)):
        return []
    left_behind = [ws for ws in known if _remembered(ws) == mark != _mark(ws.original)]
    for ws in left_behind:
        relink(ws, root)
    return left_behind
