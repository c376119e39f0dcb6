"""Keeps out of the clone whatever of the agent's would act there when it is opened."""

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
from sandgate.workspace.sync.state import UNSAFE, Apart, UnsafeCommit

_MOST_UNSAFE_COMMITTED = 2000  # Each costs every git command of the user's a pattern.
_MOST_USERS_VERSIONS = 500
_LONGEST_LINK = 4096


class _Landmarks(Struct, frozen=True):
    """Places in the original's tree that make ordinary paths unsafe, spelled as a disk reads them."""

    git_dirs: frozenset[str] = frozenset()  # Such as a test's fixture.
    settings: frozenset[str] = frozenset()  # Where a setting that is a link leads.


def _link_targets(git: HostGit, links: Iterable[TreeEntry]) -> dict[str, str]:
    sizes = objects.measure(git, (link.id for link in links))
    short = [blob for blob, (_, size) in sizes.items() if size <= _LONGEST_LINK]
    return {blob: os.fsdecode(content) for blob, content in objects.contents(git, short)}


def _valid_heads(git: HostGit, files: Iterable[tuple[str, TreeEntry]]) -> set[str]:
    """The ids of those that git would take for a HEAD."""
    heads = [entry for path, entry in files if hazards.is_named_head(path)]
    links = {entry.id for entry in heads if entry.mode == LINK}
    contents = objects.contents(git, {entry.id for entry in heads} - links)
    return links | {blob for blob, content in contents if hazards.is_valid_head(content)}


@functools.lru_cache(4)
def _landmarks(git_dir: Path, tip: str | None) -> _Landmarks:
    if not tip:
        return _Landmarks()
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
    return _Landmarks(
        *(frozenset(map(hazards.as_a_disk_reads, each - {""})) for each in (git_dirs, settings))
    )


def _leaves_tree(clone: Path, path: str, target: str | None) -> bool:
    """It may also lead through a link of the user's own."""
    place = hazards.link_destination(path, target) if target else None
    return place is None or not Path(os.path.realpath(clone / place)).is_relative_to(clone)


def _hazards(repo: AgentRepo, changes: list[Change]) -> dict[Change, Apart]:
    git, files = repo.git, [(change.path, change.new) for change in changes if change.new]
    landmarks = _landmarks(git.git_dir, git.resolve(repo.ws.origin))
    folds_case = index.folds_case(git)
    targets = _link_targets(git, (entry for _, entry in files if entry.mode == LINK))

    def hazard(path: str, new: TreeEntry | None) -> Apart | None:
        spelled = hazards.as_a_disk_reads(path)
        if hazards.is_setting(path) or is_within(spelled, landmarks.settings):
            return Apart.SETTINGS
        is_link = new and new.mode == LINK
        if is_link and hazards.may_hold_settings(path):
            return Apart.SETTINGS
        # Its content says nothing, since attributes can have git convert that as it writes.
        is_head = hazards.is_named_head(path) if folds_case else os.path.basename(path) == "HEAD"
        if (new and is_head) or is_within(spelled, landmarks.git_dirs):
            return Apart.GIT_DIR
        if new and is_link and _leaves_tree(repo.ws.clone, path, targets.get(new.id)):
            return Apart.LINK
        return None

    return {change: why for change in changes if (why := hazard(change.path, change.new))}


def _original(repo: AgentRepo) -> Original | None:
    with logs.ignoring(SandgateError):
        return Original.of(repo.ws)
    return None


def _not_the_users(repo: AgentRepo, changes: Iterable[Change]) -> list[Change]:
    """Leaves out each of which the original has the very same, or that the user wrote themselves."""
    own = set(repo.state.rules.users_versions)
    left = [c for c in changes if not (c.new and (c.path, c.new.id) in own)]

    def lacking_in(git: HostGit, tip: str, *, is_base: bool) -> list[Change]:
        there = objects.entries_at(git, tip, (change.path for change in left))
        return [c for c in left if c.new != there.get(c.path) or not (c.new or is_base)]

    given = ref_store.all_refs(repo.git, refs.ORIGIN) if left else {}
    for name, tip in given.items():
        left = lacking_in(repo.git, tip, is_base=name == repo.ws.origin)
    if not given:  # The original has no commit yet, so a deletion takes nothing of its away.
        left = [change for change in left if change.new]
    original = _original(repo) if left else None
    if original and (latest := original.tip(repo.ws.base)):
        left = lacking_in(original.git, latest, is_base=True)
    return left


def _unsafe(repo: AgentRepo, changes: Iterable[Change]) -> dict[Change, Apart]:
    files = [change for change in changes if not (change.new and change.new.mode == GITLINK)]
    found = _hazards(repo, files) if files else {}
    return {change: found[change] for change in _not_the_users(repo, found)}


def unsafe(repo: AgentRepo, changes: Iterable[Change]) -> dict[str, Apart]:
    """Those of the agent's changes that may not be written to the clone."""
    return {change.path: why for change, why in _unsafe(repo, changes).items()}


def note_users_versions(repo: AgentRepo, changes: Iterable[Change]) -> None:
    """So they can be written again when the agent's git has taken them away and brought them back."""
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
    """Returns the snapshot `files`, with each withheld path as it was before the user's git wrote it.

    The hook has usually removed such a file already. That is no deletion of the user's.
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
    """Before any ref of the clone leads to these commits, since the user may check any one out."""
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
    """For a clone whose refs have not come through a sync."""
    tips = {ref_store.head_of(repo.git), *ref_store.all_refs(repo.git).values()}
    carriers = ref_store.all_refs(repo.git, "refs/sandgate/work*", f"{ref_store.SUBMODULES}*")
    guard_commits(repo, objects.existing(repo.git, tips - set(carriers.values())))


def update_guard(repo: AgentRepo, apart: Mapping[str, Apart], head: str | None) -> None:
    """Lets go of what has landed. Adds what the user's git would take for a change of theirs."""
    committed = repo.state.rules.unsafe_commits
    if committed:
        original = _original(repo)
        ids = {each.commit for each in committed}
        landed = set(objects.existing(original.git, ids)) if original else set()
        left = set(_not_the_users(repo, (Change(c.path, None, c.entry) for c in committed)))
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
