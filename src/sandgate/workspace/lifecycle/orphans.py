"""Workspaces whose original has gone in a way that cannot be followed, such as to another disk."""

from __future__ import annotations

from pathlib import Path

from sandgate.base.paths import Home
from sandgate.workspace import lookup, moved
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original


def advice_for(home: Home, root: Path | None) -> str:
    """A hint to adopt an orphaned workspace, if `root` may be its original in a new place.

    A move to another disk looks just like a fresh clone, so the user must say which it is.
    """
    orphans = moved.orphans(home)
    if not root or not orphans:
        return ""
    original = Original(root)
    for ws in orphans:
        if TransferHistory.load(ws).matches_original(original):
            return (
                f"if this is the repository that was at {ws.original}, `sandgate init --adopt"
                f" {ws.clone}` brings its workspaces here"
            )
    return ""


def reunite(home: Home, root: Path, clone: Path) -> Workspace | None:
    """If `clone` is an orphaned workspace's, attach its project's workspaces to `root`.

    Returns that workspace as it was before, or None if nothing was attached.
    """
    orphans = moved.orphans(home)
    chosen = next((ws for ws in orphans if ws.clone == clone), None)
    if not chosen:
        return None
    original = Original(root)
    taken = {ws.name for ws in lookup.locate(home, root)[0]}
    if chosen.name in taken or not TransferHistory.load(chosen).matches_original(original):
        return None
    for ws in orphans:
        if ws.original == chosen.original and ws.name not in taken:
            moved.relink(ws, original.path)
    return chosen
