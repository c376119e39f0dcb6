"""File locks, which die with their process, and the one order in which they are taken."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path


class Rank(IntEnum):
    """A process waits only for a lock that is further down this list than any that it holds."""

    CREATION = 1  # A workspace is being made.
    START = 2  # Its sandbox is being started, or must not be.
    WORKSPACE = 3  # Git runs in its clone, or its records change.
    ORIGINAL = 4  # A push or an undo changes the user's repository.
    IMAGE = 5  # An image is being built.
    RECORD = 6  # One shared record is being changed.


_highest_held: ContextVar[int] = ContextVar("highest_lock_held", default=0)
_for_children: ContextVar[tuple[int, ...]] = ContextVar("locks_for_children", default=())


@contextmanager
def presence(path: Path, *, wait: bool = True, create: bool = True) -> Iterator[int]:
    """A lock that shows others that this process is alive. It is taken first, and has no rank."""
    descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def hold(path: Path, rank: Rank, *, wait: bool = True) -> Iterator[int]:
    """Without `wait`, raises BlockingIOError if another process has it."""
    if rank <= _highest_held.get():
        held = Rank(_highest_held.get())
        raise AssertionError(f"the {rank.name} lock was asked for under the {held.name} lock")
    with presence(path, wait=wait) as descriptor:
        before = _highest_held.set(rank)
        try:
            yield descriptor
        finally:
            _highest_held.reset(before)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A daemon that a child started may have it too.


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


@contextmanager
def hold_briefly(path: Path, rank: Rank, *, wait: bool = True) -> Iterator[int]:
    """As `hold`, but the file exists only meanwhile."""
    while True:
        with hold(path, rank, wait=wait) as descriptor:
            if not _is_at(descriptor, path):  # The last holder removed it while we waited.
                continue
            try:
                yield descriptor
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def passed_to_children(descriptor: int) -> Iterator[None]:
    """If this process is killed, the lock lasts until the programs that it ran have ended too.

    A git that outlives its caller goes on writing, and the next command must not meet that.
    """
    before = _for_children.set((*_for_children.get(), descriptor))
    try:
        yield
    finally:
        _for_children.reset(before)


def descriptors_for_children() -> tuple[int, ...]:
    return _for_children.get()


def is_held(path: Path) -> bool:
    """Whether some process has the lock now. The look is shared, so two never mislead each other."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
