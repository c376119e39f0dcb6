"""`undo` reverses the last push, in each repository that it went to."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, changing_all
from sandgate.workspace.transfer import undo as undoing
from sandgate.workspace.transfer.undo import Landed


class Undone(Struct):
    landed: Landed
    kept: str  # The ref in the original that holds the undone commits.


def commits_of(landed: Landed) -> list[Commit]:
    git, push = TransferHistory.load(landed.ws).with_archive(landed.original), landed.push
    return objects.commits(git, [push.after], [push.start] if push.start else [])


def undo(
    context: Context, ws: Workspace, confirm: Callable[[Sequence[Landed]], None]
) -> list[Undone]:
    """`confirm` is shown the push's parts, and may raise to keep them."""
    repositories = ws.repositories()
    originals = [Original.of(each) for each in repositories]
    with locking.all_locked(repositories, context.reporter), changing_all(ws.home, originals):
        parts = undoing.last_push(repositories, originals)
    confirm(parts)
    with locking.all_locked(repositories, context.reporter), changing_all(ws.home, originals):
        kept = undoing.undo(repositories, originals, parts)
    return [Undone(*pair) for pair in zip(parts, kept, strict=True)]
