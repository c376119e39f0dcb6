"""Foresees which of a project's workspaces conflict with their base, or with each other.

The answers are cached for the project. While no commit changes, a listing runs no git for them.
Merges are tried only for work that touches the same paths.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.git import merges, objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change
from sandgate.workspace import stamps
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.transfer import trial_merge

_MOST_PATHS = 1000  # Work that touches more is taken to overlap with all other work.
_MOST_NAMED = 50


class Waiting(Struct, frozen=True):
    """A workspace's commits that have yet to land."""

    ws: Workspace
    head: str
    commits: list[str]
    behind: int

    @property
    def key(self) -> str:
        return f"{self.ws.base} {self.head} {len(self.commits)}"


class Marks(Struct):
    with_base: list[str] = []  # The paths that conflict.
    with_others: dict[str, list[str]] = {}  # The same, for the name of each other workspace.

    def __bool__(self) -> bool:
        return bool(self.with_base or self.with_others)


class _Footprint(Struct, frozen=True):
    """Where a change could meet another. Without an overlap, the two merge cleanly."""

    files: frozenset[str]
    folders: frozenset[str]  # All those above the files. Another change may put a file there.
    # Git takes deletions for the move of a folder, which conflicts with a new file in the old one.
    emptied: frozenset[str]
    filled: frozenset[str]
    is_everywhere: bool = False

    @classmethod
    def of(cls, changes: Sequence[Change]) -> _Footprint:
        if len(changes) > _MOST_PATHS:
            return cls(frozenset(), frozenset(), frozenset(), frozenset(), is_everywhere=True)

        def above(paths: Iterable[str]) -> frozenset[str]:
            return frozenset(objects.folders_above(paths) - {""})

        return cls(
            frozenset(change.path for change in changes),
            above(change.path for change in changes),
            frozenset(posixpath.dirname(change.path) for change in changes if not change.new),
            above(change.path for change in changes if not change.old),
        )

    def _reaches(self, other: _Footprint) -> bool:
        is_apart = self.files.isdisjoint(other.files) and self.files.isdisjoint(other.folders)
        return self.is_everywhere or not is_apart or not self.emptied.isdisjoint(other.filled)

    def overlaps(self, other: _Footprint) -> bool:
        return self._reaches(other) or other._reaches(self)


class _Known(Struct):
    """What has been found out about one workspace's waiting commits."""

    key: str
    footprint: _Footprint
    # The one commit of the original's on which the work stands. None if there is none such, so that
    # only a whole trial of a push can tell how the work would land.
    fork: str | None
    base_stamp: str = ""  # The state of the base for which `with_base` holds.
    with_base: list[str] = []
    with_others: dict[str, list[str]] = {}


class _Cache(Struct):
    by_name: dict[str, _Known] = {}


def _base_stamps(every: Sequence[Waiting]) -> dict[str, str]:
    on_base = {each.ws.base: each.ws for each in every}
    of_base = {base: stamps.of_base(ws) for base, ws in on_base.items()}
    return {each.ws.name: of_base[each.ws.base] for each in every}


def _first_look(waiting: Waiting) -> _Known:
    git, history = clone_git(waiting.ws), TransferHistory.load(waiting.ws)
    own = objects.commits_by_id(git, waiting.commits)
    forks = {parent for commit in own for parent in commit.parents} - set(waiting.commits)
    is_plain = len(forks) == 1 and not history.pushes and not history.uses_snapshots
    footprint = _Footprint.of(objects.changes_in(git, waiting.commits))
    return _Known(waiting.key, footprint, forks.pop() if is_plain else None)


class _Trials:
    """The merges for one update of the cache, in a bridge that sees all of the workspaces."""

    def __init__(self, git: HostGit, original: Original, known: dict[str, _Known]) -> None:
        self._git, self._original, self._known = git, original, known
        self._joined: dict[str, tuple[str, list[str]]] = {}
        self._since_fork: dict[tuple[str, str], _Footprint | None] = {}

    def _join(self, waiting: Waiting) -> tuple[str, list[str]]:
        name = waiting.ws.name
        if name not in self._joined:
            self._joined[name] = trial_merge.join(
                self._git, waiting.ws, self._original, waiting.head
            )
        return self._joined[name]

    def _base_since_fork(self, waiting: Waiting) -> _Footprint | None:
        """What the base has changed since the work's fork. None unless it has only gone on."""
        fork, ws = self._known[waiting.ws.name].fork, waiting.ws
        if fork and (fork, ws.base) not in self._since_fork:
            tip, found = self._original.base_tip(ws), None
            if tip and objects.contains(self._git, tip, fork):
                found = _Footprint.of(objects.changes(self._git, fork, tip))
            self._since_fork[fork, ws.base] = found
        return self._since_fork[fork, ws.base] if fork else None

    def with_base(self, waiting: Waiting) -> list[str]:
        since = self._base_since_fork(waiting)
        if since and not since.overlaps(self._known[waiting.ws.name].footprint):
            return []
        return self._join(waiting)[1][:_MOST_NAMED]

    def _as_landed(self, waiting: Waiting) -> str:
        return waiting.head if self._base_since_fork(waiting) else self._join(waiting)[0]

    def note_conflicts(self, pairs: Sequence[tuple[Waiting, Waiting]]) -> None:
        commits = [(self._as_landed(first), self._as_landed(second)) for first, second in pairs]
        for pair, paths in zip(pairs, merges.conflicts_of_each(self._git, commits), strict=True):
            first, second = (self._known[each.ws.name] for each in pair)
            if pair[0].behind != pair[1].behind:
                # One of the two has commits of the base's, with which the other may conflict.
                paths = sorted(set(paths) - (set(first.with_base) ^ set(second.with_base)))
            if paths:
                first.with_others[pair[1].ws.name] = paths[:_MOST_NAMED]
                second.with_others[pair[0].ws.name] = paths[:_MOST_NAMED]


def _update(every: Sequence[Waiting], old: _Cache, base_stamps: dict[str, str]) -> _Cache:
    keys = {each.ws.name: each.key for each in every}
    known = {name: found for name, found in old.by_name.items() if keys.get(name) == found.key}
    for found in known.values():
        found.with_others = {
            name: paths for name, paths in found.with_others.items() if name in known
        }
    new = {each.ws.name: _first_look(each) for each in every if each.ws.name not in known}
    known |= new

    def needs_trial(first: Workspace, second: Workspace) -> bool:
        is_new = first.name in new or second.name in new
        footprints = known[first.name].footprint, known[second.name].footprint
        return is_new and first.base == second.base and _Footprint.overlaps(*footprints)

    original = Original.of(every[0].ws)
    with bridge(every[0].ws, original, *(each.ws.git_dir / "objects" for each in every[1:])) as git:
        trials = _Trials(git, original, known)
        for each in every:
            found, stamp = known[each.ws.name], base_stamps[each.ws.name]
            if found.base_stamp != stamp:
                found.with_base, found.base_stamp = trials.with_base(each), stamp
        trials.note_conflicts(
            [(a, b) for a, b in combinations(every, 2) if needs_trial(a.ws, b.ws)]
        )
    return _Cache(known)


def _of_project(every: Sequence[Waiting]) -> dict[str, Marks]:
    ws, base_stamps = every[0].ws, _base_stamps(every)
    file = ws.home.conflicts_of(ws.original)
    cache = storage.read_unless_damaged(file, _Cache) or _Cache()
    cached = {name: (found.key, found.base_stamp) for name, found in cache.by_name.items()}
    if cached != {each.ws.name: (each.key, base_stamps[each.ws.name]) for each in every}:
        cache = _update(every, cache, base_stamps)
        with logs.ignoring(OSError):
            ws.home.make(file.parent)
            storage.write(file, cache, durable=False)
    by_name = cache.by_name
    return {
        each.ws.slug: Marks(by_name[each.ws.name].with_base, by_name[each.ws.name].with_others)
        for each in every
    }


def find(every: Iterable[Waiting], reporter: Reporter) -> dict[str, Marks]:
    """The marks, by slug. Give either all of a project's workspaces that have commits, or none."""
    by_project = defaultdict(list)
    for each in every:
        by_project[each.ws.original].append(each)
    found: dict[str, Marks] = {}
    for original, of_project in by_project.items():
        try:
            found |= _of_project(of_project)
        except (SandgateError, OSError) as error:
            reporter.warn(f"cannot look for conflicts in {original.name}: {error}")
    return found
