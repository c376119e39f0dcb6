"""Keeps out of the clone the agent's files that could run something when the clone is opened."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.objects import GITLINK, LINK, Change, TreeEntry
from sandgate.workspace import clone_hooks, hazards
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles
from sandgate.workspace.sync.plan import is_within
from sandgate.workspace.sync.quarantine import OverLimit
from sandgate.workspace.sync.state import UNSAFE, UnsafeCommit, UnsyncedReason

# Refs that only hold a tree of files, and that nobody checks out.
_CARRIERS = ("refs/sandgate/work*", "refs/sandgate/marks/", f"{ref_store.SUBMODULES}*")
# Each such path adds a sparse-checkout pattern, which slows all the user's git commands.
_MOST_UNSAFE_COMMITTED = 2000
_MOST_USERS_VERSIONS = 500
_LONGEST_LINK = 4096


class _UnsafePlaces(Struct, frozen=True):
    """Places in the original's tree that make the ordinary-looking paths within them unsafe.

    The paths are normalised by `hazards.normalise_path`.
    """

    git_dirs: frozenset[str] = frozenset()  # Committed git dirs, such as a test's fixture.
    settings: frozenset[str] = frozenset()  # The targets of settings that are links.


def _link_targets(git: HostGit, links: Iterable[TreeEntry]) -> dict[str, str]:
    sizes = objects.measure(git, (link.id for link in links))
    short = [blob for blob, (_, size) in sizes.items() if size <= _LONGEST_LINK]
    return {blob: os.fsdecode(content) for blob, content in objects.contents(git, short)}


def _valid_heads(git: HostGit, files: Iterable[tuple[str, TreeEntry]]) -> set[str]:
    """The blob ids of the `files` that git would take for the HEAD of a git dir."""
    heads = [entry for path, entry in files if hazards.is_named_head(path)]
    links = {entry.id for entry in heads if entry.mode == LINK}
    contents = objects.contents(git, {entry.id for entry in heads} - links)
    return links | {blob for blob, content in contents if hazards.is_valid_head(content)}


@functools.lru_cache(4)
def _unsafe_places(git_dir: Path, tip: str | None) -> _UnsafePlaces:
    if not tip:
        return _UnsafePlaces()
    git = HostGit(git_dir)
    rows = git.run("ls-tree", "-r", "-z", tip).split(b"\0")
    special = (row for row in rows if row.startswith(b"120000") or row[-5:].lower() == b"/head")
    fields = (re.split(r"[ \t]", os.fsdecode(row), maxsplit=3) for row in special)
    files = {path: TreeEntry(mode, blob) for mode, kind, blob, path in fields if kind == "blob"}
    heads = _valid_heads(git, files.items())
    git_dirs = {
        os.path.dirname(path)
        for path, entry in files.items()
        if hazards.is_named_head(path) and entry.id in heads
    }
    links = {path: entry for path, entry in files.items() if entry.mode == LINK}
    targets, settings = _link_targets(git, links.values()), set[str]()
    waiting = [
        path for path in links if hazards.is_setting(path) or hazards.may_hold_settings(path)
    ]
    while waiting:
        path = waiting.pop()
        target = targets.get(links.pop(path).id, "")
        settings.add(place := os.path.normpath(os.path.join(os.path.dirname(path), target)))
        waiting = list({*waiting, *(link for link in links if is_within(link, {place}))})
    return _UnsafePlaces(
        *(frozenset(map(hazards.normalise_path, each - {""})) for each in (git_dirs, settings))
    )


def _leaves_tree(clone: Path, path: str, target: str | None) -> bool:
    """Whether a link leads out of the clone, directly or through a link of the user's own."""
    place = hazards.link_destination(path, target) if target else None
    return place is None or not Path(os.path.realpath(clone / place)).is_relative_to(clone)


def _hazards(repo: AgentRepo, changes: list[Change]) -> dict[Change, UnsyncedReason]:
    git, files = repo.git, [(change.path, change.new) for change in changes if change.new]
    places = _unsafe_places(git.git_dir, git.resolve(repo.ws.origin))
    folds_case = index.folds_case(git)
    targets = _link_targets(git, (entry for _, entry in files if entry.mode == LINK))

    def hazard(path: str, new: TreeEntry | None) -> UnsyncedReason | None:
        normalised = hazards.normalise_path(path)
        if hazards.is_setting(path) or is_within(normalised, places.settings):
            return UnsyncedReason.SETTINGS
        is_link = new and new.mode == LINK
        if is_link and hazards.may_hold_settings(path):
            return UnsyncedReason.SETTINGS
        # Any file named HEAD counts, whatever it holds, since attributes can make git convert the
        # content as it writes the file.
        is_head = hazards.is_named_head(path) if folds_case else os.path.basename(path) == "HEAD"
        if (new and is_head) or is_within(normalised, places.git_dirs):
            return UnsyncedReason.GIT_DIR
        if new and is_link and _leaves_tree(repo.ws.clone, path, targets.get(new.id)):
            return UnsyncedReason.LINK
        return None

    return {change: why for change in changes if (why := hazard(change.path, change.new))}


def _original(repo: AgentRepo) -> Original | None:
    with logs.ignoring(SandgateError):
        return Original.of(repo.ws)
    return None


def _agents_own(repo: AgentRepo, changes: Iterable[Change]) -> list[Change]:
    """The changes that are the agent's own.

    A change is left out if the original has the very same version, or if the user wrote that
    version.
    """
    own = set(repo.state.rules.users_versions)
    left = [c for c in changes if not (c.new and (c.path, c.new.id) in own)]

    def lacking_in(git: HostGit, tip: str, *, is_base: bool) -> list[Change]:
        there = objects.entries_at(git, tip, (change.path for change in left))
        return [c for c in left if c.new != there.get(c.path) or not (c.new or is_base)]

    given = ref_store.all_refs(repo.git, refs.ORIGIN) if left else {}
    for name, tip in given.items():
        left = lacking_in(repo.git, tip, is_base=name == repo.ws.origin)
    # The original has no commit yet, so a deletion cannot remove a file of the original's.
    if not given:
        left = [change for change in left if change.new]
    original = _original(repo) if left else None
    if original and (latest := original.tip(repo.ws.base)):
        left = lacking_in(original.git, latest, is_base=True)
    return left


def _unsafe(repo: AgentRepo, changes: Iterable[Change]) -> dict[Change, UnsyncedReason]:
    files = [change for change in changes if not (change.new and change.new.mode == GITLINK)]
    found = _hazards(repo, files) if files else {}
    return {change: found[change] for change in _agents_own(repo, found)}


def unsafe(repo: AgentRepo, changes: Iterable[Change]) -> dict[str, UnsyncedReason]:
    """The paths of the agent's changes that must not be written to the clone, with the reasons."""
    return {change.path: why for change, why in _unsafe(repo, changes).items()}


def note_users_versions(repo: AgentRepo, changes: Iterable[Change]) -> None:
    """Remember the settings and links in `changes` as the user's own, and therefore safe.

    They can then be written to the clone again if the agent's git removes them and brings them
    back.
    """
    rules = repo.state.rules
    new = [
        (change.path, change.new.id)
        for change in changes
        if change.new and (change.new.mode == LINK or hazards.is_setting(change.path))
    ]
    if not set(new) <= set(rules.users_versions):
        versions = list(dict.fromkeys([*rules.users_versions, *new]))[-_MOST_USERS_VERSIONS:]
        repo.update(rules=rules.but(users_versions=versions))


def _write_hooks(repo: AgentRepo) -> None:
    blobs: dict[str, list[str]] = {}
    for each in repo.state.rules.unsafe_commits:
        blobs.setdefault(each.path, []).append(each.entry.id)
    clone_hooks.write(repo.ws, blobs)


def undo_what_git_wrote(repo: AgentRepo, clone: CloneFiles, files: str) -> str:
    """Put back each withheld path that the user's git has written, and return the new tree.

    `files` is the tree of the clone's files. The clone's hook has usually removed the unsafe file
    already, and that removal must not count as a deletion by the user.
    """
    unsafe = {(each.path, each.entry.id) for each in repo.state.rules.unsafe_commits}
    paths, last = {path for path, _ in unsafe}, repo.state.files.clone
    changes = objects.changes(repo.git, last, files) if paths else []
    back = [
        Change(change.path, change.new, change.old)
        for change in changes
        if change.path in paths and (not change.new or (change.path, change.new.id) in unsafe)
    ]
    if not back:
        return files
    clone.write(back)
    clone.record({change.path: change.new for change in back})
    return clone.snapshot(last)


def guard_commits(repo: AgentRepo, tips: Iterable[str], excluded: Iterable[str] = ()) -> None:
    """Stop the user's git from ever writing the unsafe files in these commits.

    Call it before any ref of the clone leads to the commits, since the user may check out any of
    them.
    """
    if not (tips := list(tips)):
        return
    found = objects.commits(repo.git, tips, [*excluded, *TransferHistory.load(repo.ws).given])
    ids = [commit.id for commit in found]
    made_by = {
        change: commit
        for commit, changes in zip(ids, objects.changes_of_each(repo.git, ids), strict=True)
        for change in changes
        if change.new
    }
    new = [UnsafeCommit(c.path, c.new, made_by[c]) for c in _unsafe(repo, made_by) if c.new]
    if not new:
        return
    every = list(dict.fromkeys([*repo.state.rules.unsafe_commits, *new]))
    if len({each.path for each in every}) > _MOST_UNSAFE_COMMITTED:
        raise OverLimit(f"{_MOST_UNSAFE_COMMITTED:,} committed files that are unsafe to open")
    repo.update(rules=repo.state.rules.but(unsafe_commits=every))
    repo.save()
    _write_hooks(repo)
    index.leave_unwritten(repo.git, index.unwritten(repo.git) | {each.path for each in new})


def guard_all_commits(repo: AgentRepo) -> None:
    """Apply `guard_commits` to all refs, for a clone whose refs have not come through a sync."""
    tips = {ref_store.head_of(repo.git), *ref_store.all_refs(repo.git).values()}
    carriers = ref_store.all_refs(repo.git, *_CARRIERS)
    guard_commits(repo, objects.existing(repo.git, tips - set(carriers.values())))


def update_guard(repo: AgentRepo, apart: Mapping[str, UnsyncedReason], head: str | None) -> None:
    """Update the list of paths that the user's git must not write in the clone.

    Unsafe files that have landed in the original leave the list. Withheld paths that differ from
    HEAD join it, since git would otherwise show them as the user's changes.
    """
    committed = repo.state.rules.unsafe_commits
    if committed:
        original = _original(repo)
        ids = {each.commit for each in committed}
        landed = set(objects.existing(original.git, ids)) if original else set()
        left = set(_agents_own(repo, (Change(c.path, None, c.entry) for c in committed)))
        committed = [
            c for c in committed if c.commit not in landed and Change(c.path, None, c.entry) in left
        ]
        if committed != repo.state.rules.unsafe_commits:
            repo.update(rules=repo.state.rules.but(unsafe_commits=committed))
            _write_hooks(repo)
    withheld = [path for path, why in apart.items() if why in UNSAFE]
    in_head = objects.entries_at(repo.git, head, withheld)
    on_disk = objects.entries_at(repo.git, repo.state.files.clone, in_head)
    differing = {path for path, entry in in_head.items() if on_disk.get(path) != entry}
    index.leave_unwritten(repo.git, differing | {each.path for each in committed})
