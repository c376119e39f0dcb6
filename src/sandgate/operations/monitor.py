"""Follows every workspace, cheaply enough for the board to ask several times a second.

Each record is written by a rename, which changes its folder's modification time. So a few `stat`
calls tell whether a workspace has anything new. Git runs only for a stopped workspace whose work
may have changed.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

from msgspec import Struct, structs

from sandgate.base import locks, logs
from sandgate.base.errors import SandgateError
from sandgate.base.paths import WorkspacePaths, project_settings
from sandgate.operations.access import requests
from sandgate.operations.access.requests import Pending
from sandgate.operations.context import Context
from sandgate.operations.workspaces.status import Overview, overview_of, waiting_in
from sandgate.sandbox.client import connection, locking
from sandgate.workspace import stamps
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status_cache
from sandgate.workspace.review.status import WorkspaceStatus
from sandgate.workspace.review.status_cache import CachedStatus
from sandgate.workspace.transfer import conflict_marks
from sandgate.workspace.transfer.conflict_marks import Marks, Waiting

# A file that changed this recently may change again within the same tick of the disk's clock, and
# keep the same modification time. So its time cannot serve as a stamp yet.
_CLOCK_TICK_NANOSECONDS = 50_000_000
_MARKS_LAST = 5  # Seconds. A base can be rewritten without any count of commits changing.


class Row(Struct):
    slug: str
    ws: Workspace | None  # None if the workspace's record cannot be read.
    overview: Overview | None
    pending: list[Pending] = []
    problem: str = ""
    conflicts: Marks | None = None

    @property
    def needs_user(self) -> bool:
        overview = self.overview
        return bool(self.pending) or bool(
            overview and (overview.activity == "waiting" or overview.edit_conflicts)
        )

    @property
    def urgency(self) -> int:
        """The key by which rows are sorted. The lower it is, the more the row needs the user."""
        overview = self.overview
        if not overview or self.problem:
            return 2
        is_running, has_work = overview.state == "running", bool(overview.ahead or overview.dirty)
        by_priority = [
            bool(self.pending) and is_running,
            overview.activity == "waiting",
            overview.activity == "failed" or bool(overview.exit_code and not overview.activity),
            (overview.activity == "done" and is_running) or (has_work and not is_running),
            bool(self.pending),
            is_running,
            overview.state == "up",
            True,
        ]
        return by_priority.index(True)


class _KnownWork(Struct, frozen=True):
    stamp: object
    work: WorkspaceStatus | None
    problem: str = ""


def _changed_at(path: str | Path) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _stamp_of_work(ws: Workspace) -> object:
    return stamps.of_commits(ws), stamps.of_file(ws.paths.events)


class _FollowedWorkspace:
    def __init__(self, context: Context, paths: WorkspacePaths) -> None:
        self._context = context
        self._paths = paths
        self._files = [paths.host]
        self._stamp: object = None
        self._known_work = _KnownWork(None, None)
        self.row: Row | None = None
        self.needs_git = False

    def _current_stamp(self) -> object:
        times = [_changed_at(file) for file in self._files]
        if abs(time.time_ns() - max(times)) < _CLOCK_TICK_NANOSECONDS:
            return object()
        overview = self.row.overview if self.row else None
        # A process that is killed changes no file, so the stamp must also say whether its lock is
        # held.
        may_die = overview and overview.state != "stopped"
        paths = self.row.ws.sandbox if self.row and self.row.ws else self._paths
        lock_files = (
            (paths.supervisor_lock, paths.background_start, paths.turns_lock) if may_die else ()
        )
        return times, [locks.is_held(lock) for lock in lock_files], self._known_work

    def _row_of(self, ws: Workspace) -> Row:
        home, paths = ws.home, self._paths
        self._files = [paths.host, ws.git_dir, ws.original / ".git"]
        is_running = connection.is_supervised(ws)
        cached = status_cache.read(ws) if is_running else CachedStatus()
        if cached.sandbox and cached.work:
            self._known_work = _KnownWork(None, cached.work, cached.problem or "")
        self.needs_git = not is_running and self._known_work.stamp != _stamp_of_work(ws)
        row = Row(
            ws.slug,
            ws,
            overview_of(ws, cached.sandbox, self._known_work.work),
            [],
            self._known_work.problem,
        )
        # A change of the settings may answer a request, so follow those files too.
        if paths.requests.exists():
            self._files += [home.user_settings, home.network_exceptions, home.trust(ws.original)]
            self._files.append(project_settings(ws.original))
            with logs.ignoring(SandgateError):
                row.pending = list(requests.of_workspace(self._context, ws))
        return row

    def refresh(self) -> None:
        stamp = self._current_stamp()
        if stamp == self._stamp:
            return
        self._stamp, self.needs_git = stamp, False
        try:
            ws = Workspace.read(self._context.home, self._paths.record)
            self.row = self._row_of(ws) if ws and not ws.scratch else None
        except (SandgateError, OSError) as error:
            self.row = Row(self._paths.folder.name, None, None, [], str(error))

    def last_ran_at(self) -> int:
        return _changed_at(self._paths.events)

    def run_git(self) -> None:
        row, self.needs_git = self.row, False
        if not row or not row.ws:
            return
        ws, stamp = row.ws, _stamp_of_work(row.ws)
        if stamp == self._known_work.stamp:
            return
        try:
            with locking.locked(ws) as running:
                if not running:
                    self._known_work = _KnownWork(stamp, status_cache.of_stopped(ws))
        except (SandgateError, OSError) as error:
            self._known_work = _KnownWork(stamp, None, str(error))


class Monitor:
    """One thread may call `rows` while another calls `catch_up`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._followed: dict[str, _FollowedWorkspace] = {}
        self._marks: dict[str, Marks] = {}
        self._marked: tuple[list[Waiting], float] = [], 0.0  # For which work, and when.

    def rows(self) -> list[Row]:
        """A row for each workspace, the most urgent first. This never waits for a lock or git."""
        home, known = self._context.home, self._followed
        slugs = os.listdir(home.workspaces) if home.workspaces.is_dir() else []
        self._followed = {
            slug: known.get(slug) or _FollowedWorkspace(self._context, home.workspace(slug))
            for slug in slugs
        }
        for each in self._followed.values():
            each.refresh()
        rows = (each.row for each in self._followed.values() if each.row)
        marked = (structs.replace(row, conflicts=self._marks.get(row.slug)) for row in rows)
        return sorted(marked, key=lambda row: (row.urgency, row.slug))

    def _mark_conflicts(self) -> None:
        rows = (each.row for each in self._followed.values() if each.row)
        waiting = list(filter(None, (waiting_in(row.ws, row.overview) for row in rows if row.ws)))
        before, marked_at = self._marked
        if waiting != before or time.monotonic() - marked_at > _MARKS_LAST:
            self._marks = conflict_marks.find(waiting, self._context.reporter)
            self._marked = waiting, time.monotonic()

    def catch_up(self) -> bool:
        """Count the commits of one stopped workspace whose row is out of date.

        Returns whether there was such a workspace. If not, this looks for conflicts.
        """
        due = [each for each in self._followed.values() if each.needs_git]
        if due:
            max(due, key=_FollowedWorkspace.last_ran_at).run_git()
        else:
            self._mark_conflicts()
        return bool(due)
