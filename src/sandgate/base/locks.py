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

    START = 1  # The workspace's sandbox is being started, or is being kept from starting.
    CREATION = 2  # A workspace is being made.
    WORKSPACE = 3  # Git runs in the workspace's clone, or the workspace's records change.
    ORIGINAL = 4  # A push or an undo changes the user's repository.
    IMAGE = 5  # An image is being built.
    RECORD = 6  # One shared record is being changed.


# A sandbox with several repositories needs several of these at once, in the order of their paths.
_ONE_FOR_EACH_REPOSITORY = (Rank.WORKSPACE, Rank.ORIGINAL)
_highest_held: ContextVar[tuple[int, str]] = ContextVar("highest_lock_held", default=(0, ""))
_for_children: ContextVar[tuple[int, ...]] = ContextVar("locks_for_children", default=())


@contextmanager
def hold_while_alive(path: Path, *, wait: bool = True, create: bool = True) -> Iterator[int]:
    """Hold a lock that shows other processes that this one is alive.

    Such a lock is taken before any ranked lock, so it has no rank itself.
    """
    descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def hold(path: Path, rank: Rank, *, wait: bool = True) -> Iterator[int]:
    """Hold a ranked lock. Without `wait`, raises BlockingIOError if another process has it."""
    place = (rank, str(path) if rank in _ONE_FOR_EACH_REPOSITORY else "")
    if place <= _highest_held.get():
        held = Rank(_highest_held.get()[0])
        raise AssertionError(f"the {rank.name} lock was asked for under the {held.name} lock")
    with hold_while_alive(path, wait=wait) as descriptor:
        before = _highest_held.set(place)
        try:
            yield descriptor
        finally:
            _highest_held.reset(before)
            # Closing is not enough: a daemon that a child started may have inherited the
            # descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def _is_file_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


@contextmanager
def hold_and_remove(path: Path, rank: Rank, *, wait: bool = True) -> Iterator[int]:
    """Like `hold`, but the lock's file is removed when the lock is released."""
    while True:
        with hold(path, rank, wait=wait) as descriptor:
            if not _is_file_at(descriptor, path):  # The last holder removed it while we waited.
                continue
            try:
                yield descriptor
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def passed_to_children(descriptor: int) -> Iterator[None]:
    """Let the programs that `process.run` starts in this block inherit the lock.

    If this process is killed, the lock then lasts until those programs have ended too. A git that
    outlives its caller goes on writing, and the next command must wait for it.
    """
    before = _for_children.set((*_for_children.get(), descriptor))
    try:
        yield
    finally:
        _for_children.reset(before)


def descriptors_for_children() -> tuple[int, ...]:
    return _for_children.get()


def is_held(path: Path) -> bool:
    """Whether some process holds the lock now.

    The test takes a shared lock, so two processes that test at once do not take each other for the
    holder.
    """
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
