"""Copies the user's uncommitted changes into the sandbox, where they stay uncommitted.

They go through the user's git, so a file that a filter would encrypt arrives as a commit would.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.filetree import tree
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs, exactly
from sandgate.git import lfs, merges, objects, packs
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict
from sandgate.git.objects import Change, TreeEntry
from sandgate.workspace import secret_files
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.sync import overwriting, safe_clone, syncing
from sandgate.workspace.sync.agent_repo import AgentRepo


class Changes(Struct, frozen=True):
    """The user's uncommitted changes.

    `committed` and `edited` are trees in the clone, and hold only the changed paths.
    """

    paths: list[str]
    committed: str
    edited: str
    # The `paths` that the user has edited. The other `paths` had edits that were copied earlier,
    # and that the user has since undone.
    edits: list[str]


class _CopiedEdits(Struct):
    # The blob last copied for each path. It is empty for a file that the user had deleted.
    blobs: dict[str, str] = {}


def _copied_before(ws: Workspace) -> dict[str, str]:
    return (storage.read_unless_damaged(ws.paths.brought, _CopiedEdits) or _CopiedEdits()).blobs


def _tree(git: HostGit, entries: Mapping[str, TreeEntry | None]) -> str:
    return objects.edit_tree(git, objects.tree_of(git, None), entries)


def take(ws: Workspace, hide: Sequence[str], reporter: Reporter) -> Changes | None:
    """Read the original's uncommitted changes, without changing its index or its objects.

    Ignored files, hidden files and submodules are left out.
    """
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
        head = original.git.resolve("HEAD")
        every = objects.changes(git, head, scratch.text("write-tree"))
        # If an edit was copied earlier and the user has since undone it, undo it in the sandbox
        # too.
        undone = _copied_before(ws).keys() - {change.path for change in every}
        as_committed = objects.entries_at(git, head, undone)
        every += [Change(path, as_committed.get(path), as_committed.get(path)) for path in undone]
        found = [
            *TransferHistory.load(ws).secret_files,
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
    edits = [change.path for change in changes if change.old != change.new]
    return Changes([change.path for change in changes], committed, edited, edits)


def _merge_base(repo: AgentRepo, changes: Changes, current: Mapping[str, TreeEntry]) -> str:
    """The tree to use as the merge base for the user's edits.

    It has the committed version of each path, or the version that was copied earlier if the sandbox
    has not gone back from that.
    """
    git, earlier = repo.git, _copied_before(repo.ws)
    committed = objects.listing(git, changes.committed)
    present, bases = set(objects.existing(git, earlier.values())), dict[str, TreeEntry | None]()
    for path in earlier.keys() & set(changes.paths):
        now = current.get(path)
        if not earlier[path] and not now:
            bases[path] = None
        elif earlier[path] in present and now and now != committed.get(path):
            bases[path] = TreeEntry(now.mode, earlier[path])
    return objects.edit_tree(git, changes.committed, bases)


def give(repo: AgentRepo, changes: Changes) -> None:
    """Merge `changes` into the running sandbox's files, or refuse if they conflict.

    Callers have just synced the sandbox.
    """
    git, ws = repo.git, repo.ws
    current = objects.entries_at(git, repo.state.files.sample.tree, changes.paths)
    before = _tree(git, current)
    try:
        merged = merges.apply(git, before, _merge_base(repo, changes, current), changes.edited)
    except Conflict as conflict:
        raise SandgateError(
            f"your uncommitted changes conflict with the sandbox's in {list_briefly(conflict.paths)}",
            f"nothing was copied; commit yours and run `agent-pull{ws.flag}`, or start in another"
            " workspace",
        ) from None
    own = objects.changes(git, changes.committed, changes.edited)
    safe_clone.note_users_versions(repo, own)
    due = {change.path: change.new for change in objects.changes(git, before, merged)}
    overwriting.files(repo, due, "--with-uncommitted")
    storage.write(ws.paths.brought, _CopiedEdits({c.path: c.new.id if c.new else "" for c in own}))
    syncing.run(repo)
