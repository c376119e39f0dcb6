"""A named pipe where git expects a file, such as `.gitignore`, would make git wait for good."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_READ_BY_GIT = {".gitignore", ".gitattributes", ".gitmodules", ".lfsconfig", ".mailmap"}
_TIMEOUT = 15


def _remove(name: str, folder: int) -> None:
    """Opening its other end releases a git that already waits. A pipe stores nothing to lose."""
    if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
        flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
        descriptor = os.open(name, flags, dir_fd=folder)
        try:
            os.unlink(name, dir_fd=folder)
        finally:
            os.close(descriptor)


def remove_all(root: str) -> None:
    """It works through descriptors, so no link that appears meanwhile can lead it elsewhere."""
    with suppress(OSError, RecursionError):
        for _, _, names, folder in os.fwalk(root):
            for name in _READ_BY_GIT.intersection(names):
                with suppress(OSError):
                    _remove(name, folder)


@contextmanager
def removed_if_slow(root: str) -> Iterator[None]:
    """Searching a tree takes time, so that happens only while the block is slow to end."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_TIMEOUT):
            remove_all(root)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
