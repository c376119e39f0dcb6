"""Follows an original that has been renamed or moved, without running git."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import Home
from sandgate.config import trust
from sandgate.workspace import identity, lookup
from sandgate.workspace.model import Workspace


class _StoredMark(Struct):
    mark: str | None = None


def fingerprint(original: Path) -> str | None:
    """A fingerprint of the repository, which survives a move within one disk.

    No other repository has the same one, not even a fresh clone of this one.
    """
    git_dir = original / ".git"
    try:
        if git_dir.is_file():  # A linked worktree, whose git dir stays where it is.
            return git_dir.read_text(errors="surrogateescape")
        oldest = git_dir / "description"  # Written once, when the repository is made.
        oldest = oldest if oldest.exists() else git_dir / "objects/info"
        return f"{oldest.stat().st_mtime_ns} {os.stat(git_dir).st_ino}"
    except OSError:
        return None


def _stored_mark(ws: Workspace) -> str | None:
    return (storage.read_unless_damaged(ws.paths.original_mark, _StoredMark) or _StoredMark()).mark


def remember(ws: Workspace) -> None:
    mark = fingerprint(ws.original)
    if mark != _stored_mark(ws):
        storage.write(ws.paths.original_mark, _StoredMark(mark))


def orphans(home: Home) -> list[Workspace]:
    return [ws for ws in lookup.every(home) if not os.path.lexists(ws.original / ".git")]


def relink(ws: Workspace, original: Path) -> Workspace:
    trust.carry(ws.home, ws.original, original)
    identity.carry(ws.home, ws.original, original)
    ws = ws.save(original=original)
    remember(ws)
    return ws


def follow(home: Home, path: Path) -> list[Workspace]:
    """If the repository at `path` has workspaces under a former path, point them to its new one.

    Returns those workspaces as they were before, with the former path.
    """
    known = lookup.every(home)
    if any(path.is_relative_to(ws.clone) for ws in known):
        return []
    root = lookup.repository_root(path)
    if not root or any(ws.original == root for ws in known):
        return []
    mark = fingerprint(root)
    if not mark:
        return []
    left_behind = [ws for ws in known if _stored_mark(ws) == mark != fingerprint(ws.original)]
    for ws in left_behind:
        relink(ws, root)
        for member in ws.read_members():  # A folder of repositories usually moves as a whole.
            beside = os.path.normpath(root / os.path.relpath(member.original, ws.original))
            follow(home, Path(beside))
    return left_behind
