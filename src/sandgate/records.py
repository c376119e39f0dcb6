"""Stored records: JSON with a format version, published by atomic rename, and their locks."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sandgate.errors import SandgateError

FORMAT = 1
Json = dict[str, Any]
INHERITED_LOCKS: ContextVar[tuple[int, ...]] = ContextVar("inherited_locks", default=())


def read(path: Path) -> Json:
    """The record's fields, or none if it was never written."""
    try:
        record: Json = json.loads(path.read_bytes())
        version = int(record.pop("format"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SandgateError(
            f"the record {path} is damaged ({error})",
            "restore it from a backup, or move it away; commits are not stored in it",
        ) from None
    if version > FORMAT:
        raise SandgateError(
            f"{path} has format {version}, and this Sandgate reads up to {FORMAT}",
            "upgrade Sandgate",
        )
    return record


def write(path: Path, record: Json) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(json.dumps({"format": FORMAT, **record}))
    draft.replace(path)


@contextmanager
def lock(path: Path, *, wait: bool = True, create: bool = True) -> Iterator[int]:
    """Hold a lock that dies with its process. Without `wait`, raise BlockingIOError if taken."""
    descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def lock_with_children(path: Path, *, wait: bool = True) -> Iterator[None]:
    """If this process is killed, the lock lasts until the programs that it ran have ended too.

    A git that outlives its caller goes on writing, and the next command must not meet that.
    """
    with lock(path, wait=wait) as descriptor:
        before = INHERITED_LOCKS.set((*INHERITED_LOCKS.get(), descriptor))
        try:
            yield
        finally:
            INHERITED_LOCKS.reset(before)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A daemon that a filter started has it too.


def is_held(path: Path) -> bool:
    """Whether some process has the lock now."""
    try:
        with lock(path, wait=False, create=False):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


@contextmanager
def edit(path: Path) -> Iterator[Json]:
    """Read, change and write a record that several processes share."""
    with lock(path.with_suffix(".lock")):
        record = read(path)
        yield record
        write(path, record)
