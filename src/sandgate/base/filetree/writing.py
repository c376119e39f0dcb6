"""Writes changes into a tree of files that an editor or an agent may be saving to at the same time.

Neither takes a lock. So each file is moved aside before it is replaced, and is put back unless it
is still the version that the caller saw. No link is followed, and no file is ever half written.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sandgate.base.filetree.tree import Attempt

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_Stamp = tuple[int, int, int]


class Write(NamedTuple):
    path: str
    old: str | None  # The id of the blob that the file must still hold. None if there is no file.
    new: str | None  # None deletes the file.
    mode: str


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _quoted(path: str) -> bytes:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return os.fsencode(f'"{escaped}"\n')


def blob_id(file: str, status: os.stat_result, id_length: int) -> str:
    """The id that git would give the file's bytes as they are, before any of git's filters."""
    digest = hashlib.new("sha1" if id_length == 40 else "sha256")
    if stat.S_ISLNK(status.st_mode):
        target = os.fsencode(os.readlink(file))
        digest.update(b"blob %d\0%s" % (len(target), target))
    elif stat.S_ISREG(status.st_mode):
        digest.update(b"blob %d\0" % status.st_size)
        with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as content:
            while chunk := content.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def _holds_no_file(folder: str) -> bool:
    return not any(
        files or any(os.path.islink(f"{parent}/{name}") for name in folders)
        for parent, folders, files in os.walk(folder)
    )


def _place(source: str, name: str, folder: int) -> None:
    """Puts the file `source` at `name` in the open folder, without replacing anything.

    Raises FileExistsError if a file has appeared at that name.
    """
    try:
        os.link(source, name, dst_dir_fd=folder, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:  # This disk has no hard links.
        with suppress(FileNotFoundError):
            os.lstat(name, dir_fd=folder)
            raise FileExistsError(errno.EEXIST, "File exists", name) from None
        os.rename(source, name, dst_dir_fd=folder)


class Writer:
    """Writes changes into the tree at `root`.

    `staging` is a folder that only this writer uses, on the same file system as the tree. `git`
    must run with a throwaway index, since the writer changes it.
    """

    def __init__(self, git: Attempt, root: str, staging: str) -> None:
        self._git, self._root, self._staging = git, root, staging
        self._list_file = f"{staging}/paths.json"

    @contextmanager
    def _parent(self, path: str, *, create: bool) -> Iterator[tuple[int, str]]:
        """Opens the folder that holds `path`.

        Yields its descriptor, and the last part of `path`.
        """
        *parents, name = path.split("/")
        folder = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in parents:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)

    def recover(self) -> None:
        """Puts back any file that an interrupted write left moved aside, and clears the staging."""
        if not os.path.exists(self._staging):
            return
        with suppress(FileNotFoundError, ValueError), open(self._list_file) as file:
            paths = json.load(file)
            for number in os.listdir(f"{self._staging}/old"):
                path = paths[int(number)]
                with suppress(OSError), self._parent(path, create=True) as (folder, name):
                    _place(f"{self._staging}/old/{number}", name, folder)
        shutil.rmtree(self._staging)

    def _prepare(self, writes: Sequence[Write]) -> None:
        """Makes the new files in the staging folder.

        Git writes them, since it knows the project's filters and line endings.
        """
        os.makedirs(f"{self._staging}/old")
        with open(self._list_file, "w") as file:
            json.dump([write.path for write in writes], file)
        rows = "".join(f"{w.mode} {w.new}\t{w.path}\0" for w in writes if w.new)
        if not rows:
            return
        index = ("-c", "core.ignoreCase=false", "update-index", "-z", "--index-info")
        self._git(*index, stdin=os.fsencode(rows))
        done = self._git("checkout-index", "-a", f"--prefix={self._staging}/new/")
        if done.code < 0 or b"No space left" in done.err:  # The last file may be cut short.
            raise OSError(os.fsdecode(done.err).strip() or "git checkout-index was killed")
        if done.code:  # Git stops at a name that this disk cannot hold, or at a filter that fails.
            shutil.rmtree(f"{self._staging}/new", ignore_errors=True)
            self._check_out_each([write.path for write in writes if write.new])

    def _check_out_each(self, paths: list[str]) -> None:
        """Checks out each of the paths that git can write, and skips the others.

        After a failure the list is halved, so that one bad path costs few calls of git.
        """
        command = ("checkout-index", "-f", "-z", "--stdin", f"--prefix={self._staging}/new/")
        if not self._git(*command, stdin=os.fsencode("".join(f"{path}\0" for path in paths))).code:
            return
        if len(paths) == 1:
            with suppress(OSError):
                os.unlink(f"{self._staging}/new/{paths[0]}")
            return
        self._check_out_each(paths[: len(paths) // 2])
        self._check_out_each(paths[len(paths) // 2 :])

    def _current_blobs(self, writes: Sequence[Write]) -> dict[str, tuple[str, _Stamp]]:
        """The blob that each existing file holds, with the stamp that it had before it was read."""
        found, filtered = {}, []
        for write in writes:
            file = f"{self._root}/{write.path}"
            with suppress(OSError):
                status = os.lstat(file)
                if stat.S_ISDIR(status.st_mode):
                    continue
                blob = blob_id(file, status, len(write.old or write.new or ""))
                found[write.path] = blob, _stamp(status)
                if blob not in (write.old, write.new) and stat.S_ISREG(status.st_mode):
                    filtered.append(write.path)
        if filtered:
            asked = b"".join(map(_quoted, filtered))
            blobs = self._git("hash-object", "--stdin-paths", stdin=asked).out.decode().split()
            found |= {p: (blob, found[p][1]) for p, blob in zip(filtered, blobs, strict=False)}
        return found

    def _swap(self, number: int, write: Write, seen: _Stamp | None) -> bool:
        """Replaces, creates or deletes one file, and returns whether the change was made.

        `seen` is the stamp that the existing file must still have, or None if there was no file.
        """
        aside, new = f"{self._staging}/old/{number}", f"{self._staging}/new/{write.path}"
        if write.new and not os.path.lexists(new):
            return False
        with self._parent(write.path, create=bool(write.new)) as (folder, name):
            if not seen:
                file = f"{self._root}/{write.path}"
                if os.path.isdir(file) and not os.path.islink(file) and _holds_no_file(file):
                    for empty, _, _ in os.walk(file, topdown=False):
                        os.rmdir(empty)
                _place(new, name, folder)
                return True
            before = os.lstat(name, dir_fd=folder)
            if _stamp(before) != seen:
                return False
            os.rename(name, aside, src_dir_fd=folder)
            # Some disks give a renamed file another inode number.
            is_as_seen = _stamp(os.lstat(aside))[1:] == seen[1:]
            if write.new or not is_as_seen:
                _place(new if is_as_seen else aside, name, folder)
            with suppress(FileNotFoundError):
                os.unlink(aside)
            return is_as_seen

    def _remove_empty_parents(self, path: str) -> None:
        with suppress(OSError):
            while path := os.path.dirname(path):
                with self._parent(path, create=False) as (folder, name):
                    os.rmdir(name, dir_fd=folder)

    def _apply(self, number: int, write: Write, found: tuple[str, _Stamp] | None) -> bool:
        blob, stamp = found or (None, None)
        if blob != write.old:
            return blob == write.new
        try:
            return self._swap(number, write, stamp)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            return False

    def write(self, writes: Sequence[Write]) -> list[str]:
        """Makes the changes, and returns the paths that it had to leave as they are.

        A path is left if its file has changed since the caller saw it, or if something is in the
        way.
        """
        self.recover()
        refused = []
        try:
            self._prepare(writes)
            # Deletions come first, to make room for a folder or for another spelling of a name.
            for is_deletion in (True, False):
                due = [(n, w) for n, w in enumerate(writes) if (not w.new) == is_deletion]
                found = self._current_blobs([write for _, write in due])
                for number, write in due:
                    if not self._apply(number, write, found.get(write.path)):
                        refused.append(write.path)
                    elif is_deletion:
                        self._remove_empty_parents(write.path)
        finally:
            self.recover()
        return refused
