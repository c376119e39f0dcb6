"""`status.json`: a workspace's cached status, which `ls` and the board read.

While a sandbox runs, its supervisor keeps the file current, and a reader needs no lock and no git.
For a stopped workspace, the reader checks the file with one `git status`, and renews it if it is
out of date.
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
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync


class RunningSandbox(Struct):
    agent: str | None
    commands: int = 0
    published: dict[str, int] = {}  # Maps each published port of the sandbox to the host's port.
    listening: list[int] = []
    wanted_from_host: list[int] = []


class CachedStatus(Struct, kw_only=True):
    # This may be stale, since a supervisor that was killed does not clear it.
    sandbox: RunningSandbox | None = None
    work: WorkspaceStatus | None = None
    problem: str | None = None  # Why the latest attempt to read the status failed.
    # `work` is current while the workspace has this stamp. None means that it is out of date.
    stamp: str | None = None
    base_stamp: str = ""  # A stopped workspace's `stamp` leaves the base out, and this covers it.
    # When the supervisor last failed to read the status because a command held the workspace's
    # lock.
    blocked_at: float = 0


def read(ws: Workspace) -> CachedStatus:
    return storage.read_unless_damaged(ws.paths.status, CachedStatus) or CachedStatus()


def write(ws: Workspace, cached: CachedStatus) -> None:
    with logs.ignoring(OSError):  # The disk may be full, or the workspace removed.
        storage.write(ws.paths.status, cached, durable=False)


def _stamp_when_stopped(ws: Workspace) -> str:
    """A stamp that also covers the clone's files, since no supervisor is watching them."""
    files = (ws.paths.sync_state, ws.paths.reinit_journal)
    listing = clone_git(ws).attempt(*STATUS)
    return digest(repr([stamps.of_own_commits(ws), *map(stamps.of_file, files), listing]), 16)


def _without_sync(ws: Workspace, stamp: str, base_stamp: str) -> WorkspaceStatus | None:
    cached = read(ws)
    if not cached.work or cached.stamp != stamp:
        return None
    if cached.base_stamp != base_stamp:  # This happens to every workspace at each landing.
        cached.work = status.of(AgentRepo(ws, None), cached.work.uncommitted)
        cached.base_stamp = base_stamp
        write(ws, cached)
    return cached.work


def if_unchanged(ws: Workspace) -> WorkspaceStatus | None:
    """A stopped workspace's status, or None if that needs a sync. The caller holds its lock."""
    return _without_sync(ws, _stamp_when_stopped(ws), stamps.of_base(ws))


def of_stopped(ws: Workspace) -> WorkspaceStatus:
    """A stopped workspace's status, from the cache if that is current, or else after a sync.

    The caller holds the workspace's lock, and knows that no container runs.
    """
    # The stamps are taken before the sync, so that the next call notices any change made meanwhile.
    stamp, base_stamp = _stamp_when_stopped(ws), stamps.of_base(ws)
    work = _without_sync(ws, stamp, base_stamp)
    if not work:
        repo = sync(ws, None)
        work = status.of(repo, unsaved.find(repo).files)
        write(ws, CachedStatus(work=work, stamp=stamp, base_stamp=base_stamp))
    return work
