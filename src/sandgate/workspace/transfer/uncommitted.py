"""Copies the user's uncommitted changes into the sandbox, where they stay uncommitted.

They go through the user's git, so a file that a filter would encrypt arrives as a commit would.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate import storage
from sandgate.config.globs import Globs, exactly
from sandgate.errors import SandgateError
from sandgate.git import lfs, objects, packs
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict, merge_trees
from sandgate.git.objects import Entry
from sandgate.report import Reporter
from sandgate.survey import tree
from sandgate.text import some
from sandgate.workspace import secret_files
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.sync.agent_repo import AgentRepo

_INDEX = ".git/sandgate-uncommitted"


class Changes(Struct, frozen=True):
    """The trees are in the clone, and hold only the changed paths."""

    paths: list[str]
    committed: str
    edited: str


class _Brought(Struct):
    blobs: dict[str, str] = {}


def _tree(git: HostGit, entries: Mapping[str, Entry | None]) -> str:
    return objects.edit_tree(git, objects.tree_of(git, None), entries)


def take(ws: Workspace, hide: Sequence[str], reporter: Reporter) -> Changes | None:
    """The original's index and objects stay as they are. Ignored files and submodules are left."""
    original = Original.of(ws)
    if original.busy():
        raise SandgateError(
            f"the original is in the middle of a {original.busy()}",
            "finish or abort it, or leave --with-uncommitted out",
        )
    with bridge(ws, original) as git:
        folder, index = git.git_dir / "objects", git.git_dir / "index"
        if (original.git.git_dir / "index").exists():
            shutil.copy2(original.git.git_dir / "index", index)
        scratch = original.git.using(GIT_OBJECT_DIRECTORY=str(folder), GIT_INDEX_FILE=str(index))
        tree.add_all(scratch.attempt)
        every = objects.changes(git, original.git.resolve("HEAD"), scratch.text("write-tree"))
        found = [
            *TransferHistory(ws).secret_files,
            *secret_files.to_hide(ws, git, every, hide, reporter),
        ]
        hidden = Globs([*map(exactly, found), *hide] if hide else [], ignore_case=True)
        # A hidden file that has only been renamed stays hidden.
        secrets = {entry.id for c in every if c.path in hidden for entry in (c.old, c.new) if entry}
        changes = [c for c in every if c.path not in hidden and not objects.is_gitlink(c)]
        changes = [c for c in changes if not (c.new and c.new.id in secrets)]
        if not changes:
            return None
        committed = _tree(git, {change.path: change.old for change in changes})
        edited = _tree(git, {change.path: change.new for change in changes})
        packs.pack_into(git, folder, ws.git_dir / "objects", objects.revisions([committed, edited]))
        large = lfs.pointers(git, (change.new.id for change in changes if change.new))
        lfs.copy_between(large, original.lfs, lfs.folder_of(clone_git(ws).git_dir))
    return Changes([change.path for change in changes], committed, edited)


def give(repo: AgentRepo, changes: Changes) -> None:
    """Merges them with the running sandbox's files, all or nothing. Callers hold the lock."""
    assert repo.inside
    git, record = repo.git, repo.ws.paths.brought
    files = objects.listing(git, repo.files())
    current = {path: files[path] for path in changes.paths if path in files}
    # A version that came this way before, and that the agent has left alone, simply gives way.
    earlier = (storage.read_if_sound(record, _Brought) or _Brought()).blobs
    untouched = {path: entry for path, entry in current.items() if earlier.get(path) == entry.id}
    base = objects.carrier(git, objects.edit_tree(git, changes.committed, untouched))
    before = objects.carrier(git, _tree(git, current), base)
    hint = "nothing was copied; commit yours and run `agent-pull{}`, or start in another workspace"
    try:
        merged = merge_trees(git, before, objects.carrier(git, changes.edited, base))
    except Conflict as conflict:
        raise SandgateError(
            f"your uncommitted changes conflict with the sandbox's in {some(conflict.paths)}",
            hint.format(repo.ws.flag),
        ) from None
    repo.give({"incoming": objects.carrier(git, merged, before)})
    repo.state.save()
    # Git writes nothing if one of these files has just changed, or another is in the way.
    scratch = repo.inside.using(GIT_INDEX_FILE=_INDEX)
    scratch.run("read-tree", "--reset", "-i", before)
    scratch.attempt("update-index", "-q", "--refresh")
    result = scratch.attempt("read-tree", "-m", "-u", before, merged)
    if result.code:
        raise SandgateError(
            f"a file of the sandbox is in the way of your uncommitted changes: {result.message}",
            hint.format(repo.ws.flag),
        )
    edited = objects.listing(git, changes.edited)
    storage.write(record, _Brought({path: entry.id for path, entry in edited.items()}))
