"""Starts a workspace's sync afresh, either for a new clone or for a new git dir in the sandbox.

The second case is `begin` and `finish`. It goes through a journal, so that a crash cannot leave it
half done.
"""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path

from msgspec import Struct, field

from sandgate.base import storage
from sandgate.config.globs import Globs
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.refs import Refs
from sandgate.workspace.checkpoints.store import Checkpoints
from sandgate.workspace.history import HistoryRecord, TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import safe_clone, saving, submodules, syncing
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles
from sandgate.workspace.sync.state import Branches, Files, Sample, State, Unfilled
from sandgate.workspace.untrusted import remove_tree


class _Journal(Struct):
    set_aside: list[str]
    target: Refs | None
    history: HistoryRecord | None = field(name="ledger")
    obsolete: list[str] | None = None
    # None in an earlier release's journal. The clone's HEAD then gives the files.
    files: Files | None = None


def sample_of(git: HostGit, tree: str, head: str | None) -> Sample:
    return Sample(objects.carrier(git, tree, head), tree)


def first_state(git: HostGit) -> State:
    """The sync state of a clone that has no commits or files yet."""
    empty = objects.tree_of(git, None)
    files = Files(sample_of(git, empty, None), empty, empty, empty)
    return State(Unfilled(), Branches(Refs("", {})), files)


def fresh_store(ws: Workspace) -> None:
    remove_tree(ws.paths.store)
    remove_tree(ws.paths.inbox)
    (ws.paths.store / "objects/pack").mkdir(parents=True)


def link_packs(source: Path, folder: Path) -> None:
    for file in source.iterdir():
        target = folder / file.name
        try:
            os.link(file, target)
        except OSError:
            shutil.copyfile(file, target)


def check_out_given(repo: AgentRepo) -> None:
    """Check out the base branch, as the original gave it, into a clone that has no files.

    Only the original's files are safe for git to write unchecked. The agent's follow in a sync.
    """
    git, clone = repo.git, CloneFiles(repo.git)
    given, head = git.resolve(repo.ws.origin), git.resolve("HEAD")
    files = objects.tree_of(git, given)
    with index.editing(git) as draft:
        result = draft.attempt("-c", "checkout.workers=0", "read-tree", "--reset", "-u", files)
    clone.copy_users_index()
    if result.code:  # This disk cannot hold some of the names.
        clone.forget()
        files = clone.snapshot(files)
    if result.code or head != given:
        with index.editing(git) as draft:
            draft.run("read-tree", "--reset", "-i", head or objects.tree_of(git, None))
    repo.update_files(base=files, clone=files, apart={}, is_writing=False)


def give_files(repo: AgentRepo, files: str) -> None:
    """Arrange for a new workspace's agent to start with the clone's refs and the tree `files`."""
    git, host = repo.git, ref_store.read(repo.git)[0]
    repo.update(branches=Branches(host))
    repo.update_files(sample=sample_of(git, files, host.commit), merged=files)
    submodules.place(repo, git.resolve(ref_store.SUBMODULES))
    repo.save()
    saving.agents_files(repo, host.head, "start")
    if files != repo.state.files.base or host.commit != git.resolve(repo.ws.origin):
        safe_clone.guard_all_commits(repo)
        syncing.run(repo)


def set_aside(ws: Workspace, paths: list[str]) -> None:
    for path in paths:
        source = ws.clone / path
        if os.path.lexists(source) and source.parent.resolve() == source.parent:
            target = ws.dropped_files / path
            if os.path.lexists(target):
                target.rename(f"{target}.{time.time_ns()}")
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)


def _on_other_history(repo: AgentRepo, target: Refs, hide: Globs) -> Files:
    """The state of the files with the same uncommitted work on top of `target`.

    `target` is on a history that hides more paths, or fewer.
    """
    git, files = repo.git, repo.state.files
    hidden = dict.fromkeys(path for path in objects.listing(git, files.merged) if path in hide)
    moved = objects.changes(git, git.resolve("HEAD"), target.commit)
    without = objects.edit_tree(git, files.merged, hidden)
    tree = objects.edit_tree(git, without, {c.path: c.new for c in moved if not c.old})
    apart = [path for path in files.apart if path not in hide]
    old_bases = dict.fromkeys(apart) | objects.entries_at(git, files.base, apart)
    base = objects.edit_tree(git, without, old_bases)
    return Files(sample_of(git, tree, target.commit), base, files.clone, tree, files.apart)


def begin(
    repo: AgentRepo,
    *,
    dropped: list[str],
    target: Refs | None = None,
    history: TransferHistory | None = None,
    obsolete: list[str] | None = None,
) -> None:
    """Have the next start give the agent a new git dir, on the refs `target` if those are given.

    Call it right after a sync, with no container running. The paths in `dropped` are moved out of
    the clone. If `obsolete` is given, the volume loses only those paths, and the agent keeps its
    ignored files. Otherwise the volume is emptied.
    """
    git, files, agreed = repo.git, repo.state.files, repo.state.branches.agreed
    if target and history:
        files = _on_other_history(repo, target, Globs(history.hiding))
    elif repo.state.waiting:  # An unfinished rebase or the like is given up.
        files = files.but(sample=sample_of(git, files.base, agreed.commit), merged=files.base)
    if obsolete is not None:
        gone = objects.changes(git, repo.state.files.sample.tree, files.sample.tree)
        obsolete = sorted({*obsolete, *(change.path for change in gone if not change.new)})
    journal = _Journal(dropped, target, history.record if history else None, obsolete, files)
    storage.write(repo.ws.paths.reinit_journal, journal)
    finish(repo.ws)


def finish(ws: Workspace) -> None:
    """Carry out the journal that `begin` wrote. Every step can be repeated after a crash."""
    journal, repo = storage.read(ws.paths.reinit_journal, _Journal), AgentRepo(ws, None)
    assert journal
    git, target = repo.git, journal.target
    set_aside(ws, journal.set_aside)
    if journal.history:
        storage.write(ws.paths.transfer_history, journal.history)
        old = ref_store.all_refs(git, "refs/tags/", refs.ORIGIN)
        ref_store.assign(git, old, {ws.origin: journal.history.seen[-1]})
    if target:
        host = ref_store.read(git)[0]
        saving.users_staged_versions(repo, host, target.commit)
        Checkpoints(ws).detach_from_history()
        ref_store.assign(git, host.branches, target.branches)
        ref_store.point_head(git, target)
        with index.editing(git) as draft:
            draft.run("read-tree", "--reset", "-i", target.commit or objects.tree_of(git, None))
    # An interrupted pull in the sandbox needs no undoing, since the agent's tree is replaced.
    ws.paths.inside_pull_journal.unlink(missing_ok=True)
    fresh_store(ws)

    files, agreed = journal.files, target or repo.state.branches.agreed
    if not files:
        agreed = ref_store.read(git)[0]
        tree = objects.tree_of(git, agreed.commit)
        files = Files(sample_of(git, tree, agreed.commit), tree, tree, tree)
    repo.state = repo.state.with_new_git_dir()
    repo.update(volume=Unfilled(journal.obsolete), branches=Branches(agreed), stored={})
    repo.update(files=files.but(unreadable=[]))
    repo.save()
    saving.agents_files(repo, agreed.head, "start" if target else "change")
    ws.paths.shared_archive.unlink(missing_ok=True)
    ws.paths.reinit_journal.unlink()
    syncing.run(repo)
