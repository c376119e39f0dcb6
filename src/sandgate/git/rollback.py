"""Makes a checkout all or nothing. Git writes files one by one, and does not tidy up if it dies.

A journal lists the changes before the first write. If the checkout does not finish, whatever was
written is put back: at once if this process survives, and otherwise by the next command. The
journal holds only paths that had no uncommitted change, so putting one back cannot undo an edit.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct, field

from sandgate.base import logs, signals, storage
from sandgate.base.errors import SandgateError, WouldLoseWork
from sandgate.base.process import TooMuchOutput
from sandgate.base.text import list_briefly
from sandgate.git import index, objects
from sandgate.git.commands import Git, HostGit, InsideGit
from sandgate.git.objects import GITLINK, Change, TreeEntry

_LOCK_TIMEOUT = 2
_MAX_COMPARED = 64
_DISK_BLOCK = 512


class NotBegun(SandgateError):
    """Git refused before it wrote anything."""


class _Journal(Struct):
    changes: list[Change]
    position: str | None = field(name="from")
    staged: bool
    began: float


def _fill_index(git: Git, entries: Mapping[str, TreeEntry]) -> None:
    git.run("read-tree", "--empty")
    index.set_entries(git, entries)


def _on_disk(scratch: Git, changes: Sequence[Change]) -> dict[str, TreeEntry]:
    """What the working tree holds at each changed path.

    The old and new paths are read in separate passes, since a file in one may be a folder in the
    other, and an index cannot hold both.
    """
    found: dict[str, TreeEntry] = {}
    for side in ({c.path: c.old for c in changes}, {c.path: c.new for c in changes}):
        _fill_index(scratch, {path: entry for path, entry in side.items() if entry})
        scratch.attempt("add", "-u", "--ignore-errors")
        found |= index.entries(scratch)
    return found


def _differences(scratch: Git, entries: Mapping[str, TreeEntry]) -> dict[str, str]:
    """Git's status letter for each path whose file differs from its entry. D means no file."""
    if not entries:
        return {}
    _fill_index(scratch, entries)
    scratch.attempt("update-index", "-q", "--refresh")
    fields = scratch.fields("diff-files", "-z", "--name-status", "--no-renames")
    return dict(zip(fields[1::2], fields[::2], strict=True))


def _edited_files(scratch: Git, changes: Sequence[Change], sparse: set[str]) -> set[str]:
    """The paths at which the working tree differs from the old side of the changes."""
    existing = {c.path: c.old for c in changes if c.old}
    # On a disk that ignores case, a file that is renamed only in case would seem to exist already
    # under its new name.
    leaving = {index.fold(change.path) for change in changes if not change.new}
    arriving = {
        change.path: change.new
        for change in changes
        if change.new and not change.old and index.fold(change.path) not in leaving
    }
    free = {path for path, letter in _differences(scratch, arriving).items() if letter == "D"}
    differing = _differences(scratch, existing).items()
    edited = {path for path, letter in differing if not (letter == "D" and path in sparse)}
    return edited | (arriving.keys() - free)


def _is_cut_short(git: Git, found: TreeEntry, whole: TreeEntry | None) -> bool:
    if not whole or found.mode == GITLINK:
        return False
    with logs.ignoring(TooMuchOutput):
        start, content = (git.attempt("cat-file", "blob", entry.id) for entry in (found, whole))
        # An interrupted write ends at a block boundary, whereas a person's edit ends with a
        # newline.
        is_an_edit = start.out.endswith(b"\n") and len(start.out) % _DISK_BLOCK != 0
        is_its_start = not start.code and not content.code and content.out.startswith(start.out)
        return is_its_start and not is_an_edit
    return False


def _restore_files(scratch: Git, changes: Sequence[Change]) -> None:
    """Puts back the old version of each file that the checkout wrote or deleted.

    A file that holds neither version, nor the start of the new one, is left alone, since someone
    has edited it afterwards.
    """
    now = _on_disk(scratch, changes)
    touched = [change for change in changes if now.get(change.path) != change.old]
    written = [change for change in touched if now.get(change.path) in (None, change.new)]
    unclear = [change for change in touched if now.get(change.path) not in (None, change.new)]
    for change in unclear[:_MAX_COMPARED]:
        if _is_cut_short(scratch, now[change.path], change.new):
            written.append(change)
    if not written:
        return
    _fill_index(scratch, {change.path: change.old for change in written if change.old})
    wanted = scratch.text("write-tree", "--missing-ok")
    _fill_index(
        scratch, {change.path: now[change.path] for change in written if change.path in now}
    )
    scratch.attempt("update-index", "-q", "--refresh")
    scratch.run("read-tree", "-m", "-u", wanted)


def _restore_index(git: Git, changes: Sequence[Change]) -> None:
    now = index.entries(git)
    written = {change.path: change.old for change in changes if now.get(change.path) == change.new}
    if written:
        index.set_entries(git, written)
        git.attempt("update-index", "-q", "--refresh")


class Checkouts:
    """Makes the checkouts of one working tree undoable. Callers must hold that tree's lock.

    `position` returns a value that changes with a checkout's last step, and so tells whether the
    checkout finished. By default it is HEAD's commit. `locks` are the lock files that git would
    leave behind if it were killed.
    """

    def __init__(
        self,
        git: Git,
        journal: Path,
        *,
        position: Callable[[], str | None] | None = None,
        locks: Sequence[Path] = (),
    ) -> None:
        self._git, self._journal, self._locks = git, journal, locks
        self._position = position or (lambda: git.resolve("HEAD"))

    def require_clear(self, changes: Sequence[Change], *, action: str, hint: str) -> list[Change]:
        """Refuses if the changes would overwrite uncommitted work. Returns those not yet made.

        Nothing is written. Git's own check is not enough, since git silently brings back a file
        that the user has deleted.
        """
        for lock in self._locks:
            if lock.exists():
                raise SandgateError(
                    f"{action} cannot begin, since the lock {lock} exists",
                    "if no git is running there, remove that .lock file and try again",
                )
        staged = index.read(self._git)
        if staged.unmerged:
            raise SandgateError(
                f"{action} cannot begin while {list_briefly(sorted(staged.unmerged))} has a conflict",
                "resolve it and run `git add` on it first",
            )
        due = [change for change in changes if staged.entries.get(change.path) != change.new]
        files = [change for change in due if not objects.is_gitlink(change)]
        edited = {change.path for change in due if staged.entries.get(change.path) != change.old}
        with self._scratch() as scratch:
            edited |= _edited_files(scratch, files, staged.sparse)
        if edited:
            raise WouldLoseWork(
                f"{action} would overwrite uncommitted changes to {list_briefly(sorted(edited))}",
                hint,
            )
        return due

    @contextmanager
    def undoable(self, changes: Sequence[Change], *, staged: bool = False) -> Iterator[None]:
        """Journals the changes that the block makes, and undoes them if the block fails.

        With `staged`, the checkout's last step is to update the index, and the position stays the
        same.
        """
        position = self._position()
        with signals.deferred():
            storage.write(self._journal, _Journal(list(changes), position, staged, time.time()))
            try:
                yield
            except NotBegun:
                self._journal.unlink()
                raise
            except BaseException:
                # If the undo fails too, the journal stays, so that the next command tries again.
                with logs.ignoring(SandgateError, OSError):
                    self.recover()
                raise
            self._journal.unlink()

    def _clear_locks(self, began: float) -> None:
        """Removes the lock files that the interrupted checkout's git left behind.

        A lock counts as left behind if it is no older than that checkout, is nearly empty, and does
        not change during a short wait.
        """
        # Git in the sandbox is told to stop when its caller ends, so just wait for it.
        if isinstance(self._git, InsideGit):
            script = "for _ in $(seq 20); do [ -e .git/index.lock ] || exit 0; sleep 0.1; done"
            self._git.shell(script)
        deadline = time.monotonic() + _LOCK_TIMEOUT
        for lock in self._locks:
            with suppress(FileNotFoundError):
                first = lock.stat()
                while time.monotonic() < deadline and lock.stat() == first:
                    time.sleep(0.05)
                if lock.stat() == first and first.st_mtime > began - 2 and first.st_size < 100:
                    lock.unlink()

    @contextmanager
    def _scratch(self) -> Iterator[Git]:
        if isinstance(self._git, HostGit):
            with index.copy(self._git) as copy:
                yield copy
        else:
            assert isinstance(self._git, InsideGit)
            yield self._git.using(GIT_INDEX_FILE=f"/tmp/.sandgate-index-{time.time_ns()}")

    def recover(self) -> bool:
        """Undo a checkout that did not finish. Returns whether there was one."""
        journal = storage.read(self._journal, _Journal)
        if not journal:
            return False
        changes = journal.changes
        with signals.deferred():
            self._clear_locks(journal.began)
            unfinished = self._position() == journal.position
            if unfinished and journal.staged:
                staged = index.entries(self._git)
                unfinished = any(staged.get(change.path) != change.new for change in changes)
            if unfinished:
                with self._scratch() as scratch:
                    _restore_files(scratch, [c for c in changes if not objects.is_gitlink(c)])
                _restore_index(self._git, changes)
            self._journal.unlink()
        return unfinished
