"""Removes named pipes that have the name of a file that git reads, such as `.gitignore`.

Git would wait for ever on such a pipe.
"""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_READ_BY_GIT = {".gitignore", ".gitattributes", ".gitmodules", ".lfsconfig", ".mailmap"}
_TIMEOUT = 15


def _remove(name: str, folder: int) -> None:
    """Removes `name` if it is a named pipe, which stores nothing that could be lost.

    The pipe is opened first, since that releases a git that is already waiting on it.
    """
    if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
        flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
        descriptor = os.open(name, flags, dir_fd=folder)
        try:
            os.unlink(name, dir_fd=folder)
        finally:
            os.close(descriptor)


def remove_all(root: str) -> None:
    """Removes every pipe below `root` that git would read.

    The search goes through open descriptors, so a link that appears meanwhile cannot lead it out of
    the tree.
    """
    with suppress(OSError, RecursionError):
        for _, _, names, folder in os.fwalk(root):
            for name in _READ_BY_GIT.intersection(names):
                with suppress(OSError):
                    _remove(name, folder)


@contextmanager
def removed_if_slow(root: str) -> Iterator[None]:
    """Removes the pipes below `root` every _TIMEOUT seconds, for as long as the `with` block runs.

    Searching a tree takes time, so it is done only when git may be stuck.
    """
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_TIMEOUT):
            remove_all(root)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
