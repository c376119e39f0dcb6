"""`status.json`: the latest look at where a workspace stands, which `ls` and the board read.

While a sandbox runs, its supervisor keeps this current, and a reader needs no lock and no git. For a
stopped workspace, the reader checks it with one `git status`, and renews it if it is out of date.
"""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.paths import digest
from sandgate.git.index import STATUS
from sandgate.workspace import stamps
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.review.status import WorkspaceStatus
from sandgate.workspace.sync.syncing import sync


class RunningSandbox(Struct):
    agent: str | None
    commands: int = 0
    published: dict[str, int] = {}  # The host's port for each of the sandbox's.


class CachedStatus(Struct, kw_only=True):
    sandbox: RunningSandbox | None = None  # A supervisor that was killed leaves this behind.
    work: WorkspaceStatus | None = None
    problem: str | None = None  # Why the latest look failed.
    # `work` is current while the workspace has this stamp. None means that it is out of date.
    stamp: str | None = None
    # When the supervisor last could not look, because a command had the workspace's lock.
    blocked_at: float = 0


def read(ws: Workspace) -> CachedStatus:
    return storage.read_if_sound(ws.paths.status, CachedStatus) or CachedStatus()


def write(ws: Workspace, cached: CachedStatus) -> None:
    with logs.ignoring(OSError):  # The disk may be full, or the workspace removed.
        storage.write(ws.paths.status, cached, durable=False)


def _stamp_when_stopped(ws: Workspace) -> str:
    """No supervisor is watching the clone's files, so this covers them too."""
    files = (ws.paths.sync_state, ws.paths.restart_journal)
    listing = clone_git(ws).attempt(*STATUS)
    return digest(repr([stamps.of_commits(ws), *map(stamps.of_file, files), listing]), 16)


def if_unchanged(ws: Workspace) -> WorkspaceStatus | None:
    """As `of_stopped`, but it never syncs."""
    cached = read(ws)
    return cached.work if cached.stamp == _stamp_when_stopped(ws) else None


def of_stopped(ws: Workspace) -> WorkspaceStatus:
    """The caller holds the lock, and knows that no container runs."""
    cached, stamp = read(ws), _stamp_when_stopped(ws)
    if cached.work and cached.stamp == stamp:
        return cached.work
    repo = sync(ws, None)
    work = status.of(repo, unsaved.find(repo))
    # Under the stamp from before, so that what changed meanwhile is seen the next time.
    write(ws, CachedStatus(work=work, stamp=stamp))
    return work
