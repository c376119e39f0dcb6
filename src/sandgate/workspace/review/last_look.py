"""Where a stopped workspace stands. Until something changes, that costs one call of git."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import digest
from sandgate.git.index import STATUS
from sandgate.workspace import stamps
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.review.status import WorkspaceStatus
from sandgate.workspace.sync.syncing import sync


class _LastLook(Struct):
    stamp: str
    work: WorkspaceStatus


def _stamp(ws: Workspace) -> str:
    files = (ws.paths.sync_state, ws.paths.restart_journal)
    listing = clone_git(ws).attempt(*STATUS)
    return digest(repr([stamps.of_commits(ws), *map(stamps.of_file, files), listing]), 16)


def _under(ws: Workspace, stamp: str) -> WorkspaceStatus | None:
    last = storage.read_if_sound(ws.paths.last_look, _LastLook)
    return last.work if last and last.stamp == stamp else None


def if_unchanged(ws: Workspace) -> WorkspaceStatus | None:
    """As `of_stopped`, but it never syncs."""
    return _under(ws, _stamp(ws))


def of_stopped(ws: Workspace) -> WorkspaceStatus:
    """The caller holds the lock, and knows that no container runs."""
    stamp = _stamp(ws)
    if work := _under(ws, stamp):
        return work
    repo = sync(ws, None)
    work = status.of(repo, unsaved.find(repo))
    # Under the stamp from before, so that what changed meanwhile is seen the next time.
    with suppress(OSError):
        storage.write(ws.paths.last_look, _LastLook(stamp, work), durable=False)
    return work
