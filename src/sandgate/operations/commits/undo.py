"""Reverses a workspace's last push."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.transfer import undo as undoing
from sandgate.workspace.uptake import Push


class Undone(Struct):
    branch: str
    head: str | None
    kept: str  # The ref in the original that holds the undone commits.


def undo(context: Context, ws: Workspace, confirm: Callable[[Push, list[Commit]], None]) -> Undone:
    """`confirm` is shown what would be taken out, and may raise to keep it."""
    original = Original.of(ws)
    with locking.locked(ws, context.reporter), original.changing(ws.home):
        push = undoing.last_push(ws, original)
    git = TransferHistory(ws).with_archive(original)
    confirm(push, objects.commits(git, [push.after], [push.start] if push.start else []))
    with locking.locked(ws, context.reporter):
        kept = undoing.undo(ws, original, push)
    return Undone(push.branch, push.before, kept)
