"""Reads folders that the agent can write: no link is followed, and only regular files open."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_MAX_DEPTH = 64


class Folder:
    """A folder whose contents are untrusted.

    The path `root` itself is trusted, because the agent cannot replace it: it is a mount point, or
    lies outside the sandbox's mounts.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def _opened(self, relative: str) -> Iterator[int | None]:
        descriptor: int | None = None
        try:
            try:
                descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
                for part in filter(None, relative.split("/")):
                    parent, descriptor = descriptor, None
                    try:
                        descriptor = os.open(part, _FLAGS, dir_fd=parent)
                    finally:
                        os.close(parent)
            except PermissionError:
                raise  # An unreadable folder must not pass for a missing one: it may hold work.
            except OSError:
                pass
            yield descriptor
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def open(self, relative: str) -> IO[bytes] | None:
        with self._opened(relative) as descriptor:
            if descriptor is None or not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return None
            return os.fdopen(os.dup(descriptor), "rb")

    def read(self, relative: str, most: int = 4096) -> str:
        """The start of a file, or "" if there is no regular file at that path."""
        if not (file := self.open(relative)):
            return ""
        with file:
            return os.fsdecode(file.read(most))

    def read_end(self, relative: str, most: int = 4096) -> str:
        """The end of a file, or "" if there is no regular file at that path."""
        if not (file := self.open(relative)):
            return ""
        with file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - most))
            return os.fsdecode(file.read(most))

    def entries(self, relative: str = "") -> Iterator[os.DirEntry[str]]:
        with self._opened(relative) as descriptor:
            if descriptor is not None and stat.S_ISDIR(os.fstat(descriptor).st_mode):
                with os.scandir(descriptor) as found:
                    yield from found

    def names(self, relative: str = "") -> list[str]:
        return [entry.name for entry in self.entries(relative)]

    def walk(self, relative: str) -> Iterator[tuple[str, os.stat_result]]:
        """The path and status of every file and folder below `relative`."""
        for entry in self.entries(relative):
            path = f"{relative}/{entry.name}"
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            yield path, status
            if stat.S_ISDIR(status.st_mode) and path.count("/") < _MAX_DEPTH:
                yield from self.walk(path)
