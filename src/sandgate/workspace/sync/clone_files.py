"""Reads and writes the clone's files, through an index that is Sandgate's and not the user's."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.filetree import tree
from sandgate.base.filetree.writing import Write, Writer
from sandgate.base.units import show_size
from sandgate.git import index, objects
from sandgate.git.commands import GitError, HostGit, as_fields
from sandgate.git.objects import GITLINK, Change, TreeEntry
from sandgate.workspace import disk_space, stamps

# The clone is a sparse checkout, to keep the user's git from writing unsafe files. Sandgate must
# see every path.
_NOT_SPARSE = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.sparseCheckout",
    "GIT_CONFIG_VALUE_0": "false",
}
_BLOCK = 4096


def as_writes(changes: Iterable[Change]) -> list[Write]:
    return [
        Write(
            change.path,
            change.old.id if change.old else None,
            change.new.id if change.new else None,
            change.new.mode if change.new else "",
        )
        for change in changes
    ]


def ignored_among(git: HostGit, paths: Iterable[str]) -> set[str]:
    """The `paths` that the ignore rules of git's working tree match, even if they are tracked.

    A path that git cannot judge counts as ignored.
    """
    if not (paths := list(paths)):
        return set()
    asked = as_fields(f"./{path}" for path in paths)
    options = ("check-ignore", "--no-index", "-z", "--stdin")
    result = git.using(GIT_LITERAL_PATHSPECS="0").attempt(*options, stdin=asked)
    if result.code in (0, 1):
        return {path.removeprefix("./") for path in tree.fields(result.out)}
    if len(paths) == 1:  # Git refuses to judge a path that leads through a link.
        return set(paths)
    half = len(paths) // 2
    return ignored_among(git, paths[:half]) | ignored_among(git, paths[half:])


def _exists_as_spelled(path: Path) -> bool:
    with logs.ignoring(OSError):
        return os.path.lexists(path) and path.name in os.listdir(path.parent)
    return False


class CloneFiles:
    """The clone's working files. Callers hold the workspace's lock.

    Here a snapshot is a git tree of those files, and has nothing to do with hidden paths.
    """

    def __init__(self, git: HostGit) -> None:
        assert git.work_tree
        self._git, self._root = git, git.work_tree
        self._index = git.git_dir / "sandgate-index"
        self._own_index_git = git.using(GIT_INDEX_FILE=str(self._index), **_NOT_SPARSE)
        staging = git.git_dir / "sandgate-staging"
        scratch = self._own_index_git.using(GIT_INDEX_FILE=str(staging / "index"))
        self._writer = Writer(scratch.attempt, str(self._root), str(staging))
        self.unreadable: list[str] = []  # The paths that the last snapshot could not read.
        self._users_index_stamp: object = None

    @property
    def has_users_index_changed(self) -> bool:
        """Whether the user's index has changed since the last snapshot began."""
        return stamps.of_file(self._git.git_dir / "index") != self._users_index_stamp

    def copy_users_index(self) -> None:
        """Start Sandgate's index as a copy of the user's.

        Right after a checkout, this saves the first snapshot from reading every file.
        """
        self.forget()
        with suppress(FileNotFoundError):
            shutil.copy2(self._git.git_dir / "index", self._index)

    def forget(self) -> None:
        self._index.unlink(missing_ok=True)

    def snapshot(self, last: str) -> str:
        """Return a tree of the clone's files that are not ignored.

        `last` is the previous such tree, from which Sandgate's index is made again if it is missing
        or unusable.
        """
        self._writer.recover()
        self._users_index_stamp = stamps.of_file(self._git.git_dir / "index")
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        if self._index.exists():
            # This can fail after a `gc` in the clone, which drops blobs that only Sandgate's index
            # names.
            with logs.ignoring(GitError):
                return self._snapshot()
            self.forget()
        self._own_index_git.run("-c", "core.ignoreCase=false", "read-tree", last)
        index.guard(self._own_index_git, with_unwritten=False)
        return self._snapshot()

    def _snapshot(self) -> str:
        added = tree.add_all(self._own_index_git.attempt)
        self.unreadable = added.missed
        if not added.plain:  # `git add` may have met a nested repository.
            index.guard(self._own_index_git, with_unwritten=False)
        files = self._own_index_git.text("write-tree")
        if passed_over := self._missed_by_add(files):
            self.record(passed_over)
            index.guard(self._own_index_git, with_unwritten=False)
            self._own_index_git.attempt("add", "-u", "--ignore-errors")
            files = self._own_index_git.text("write-tree")
        return files

    def _missed_by_add(self, files: str) -> dict[str, TreeEntry | None]:
        """Corrections to the index for the paths of HEAD that `git add` has missed.

        It misses a file that is tracked yet ignored, a submodule, and a name whose case has
        changed.
        """
        changes = objects.changes(self._git, files, self._git.resolve("HEAD"))
        found: dict[str, TreeEntry | None] = {}
        for change in changes:
            path, old, new = change.path, change.old, change.new
            file = self._root / path
            if (
                new
                and not old
                and _exists_as_spelled(file)
                and file.parent.resolve() == file.parent
            ):
                is_folder = file.is_dir() and not file.is_symlink()
                found |= {path: new} if is_folder == (new.mode == GITLINK) else {}
        if found and index.folds_case(self._git):
            folded = {index.fold(path) for path in found}
            found |= {c.path: None for c in changes if not c.new and index.fold(c.path) in folded}
        return found

    def record(self, entries: Mapping[str, TreeEntry | None]) -> None:
        """Put entries into Sandgate's index, so that snapshots include them even if ignored.

        An entry of None removes the path from the index.
        """
        index.set_entries(self._own_index_git, entries)

    def _require_room(self, changes: Sequence[Change]) -> None:
        blobs = [change.new.id for change in changes if change.new]
        sizes = objects.measure(self._git, blobs)
        needed = sum(sizes[blob][1] + _BLOCK for blob in blobs)
        if not disk_space.has_room(self._root, needed):
            raise SandgateError(
                f"the clone's disk has no room for {show_size(needed)} of the agent's files",
                "free some space there, or delete files in the sandbox",
            )

    def write(self, changes: Sequence[Change]) -> set[str]:
        """Apply `changes` to the clone's files, and return the paths that were not written.

        A path is not written if its file has changed meanwhile, or if something is in the way.
        """
        if not changes:
            return set()
        self._require_room(changes)
        try:
            return set(self._writer.write(as_writes(changes)))
        except OSError as error:
            raise SandgateError(
                f"cannot write to the sandbox clone: {error}", "try again"
            ) from None
