"""Reads and writes every stored record. Each is a typed value, kept as JSON with a format version.

A new field needs a default that is right for older records. Any other change needs a migration, and
a new file name or a higher FORMAT. Paths are in `paths`, and the order of locks is in `locks`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from sandgate.base import locks, logs, system
from sandgate.base.errors import SandgateError
from sandgate.base.logs import RotatingFile
from sandgate.base.serialization import MALFORMED, from_plain, to_plain

T = TypeVar("T")
FORMAT = 1
_MAX_LOG_BYTES = 4 * 1024**2


def _encoded(record: object) -> bytes:
    return json.dumps({"format": FORMAT, **to_plain(record)}).encode()


class DamagedRecord(SandgateError):
    pass


def read(path: Path, kind: type[T], *, if_damaged: str = "") -> T | None:
    """Read a record, or return None if it was never written.

    `if_damaged` replaces the general hint in the error about a damaged record.
    """
    try:
        fields = json.loads(path.read_bytes())
        version = int(fields.pop("format"))
        if version <= FORMAT:
            return from_plain(fields, kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (*MALFORMED, KeyError, TypeError, AttributeError) as error:
        raise DamagedRecord(
            f"the record {path} is damaged ({error})",
            if_damaged or "restore it from a backup, or move it away; commits are not stored in it",
        ) from None
    raise SandgateError(
        f"{path} has format {version}, and this Sandgate reads up to {FORMAT}", "upgrade Sandgate"
    )


def read_unless_damaged(path: Path, kind: type[T]) -> T | None:
    """Like `read`, but a damaged record counts as missing. For records that can be made again."""
    try:
        return read(path, kind)
    except DamagedRecord:
        return None


def read_or_default(path: Path, kind: type[T]) -> T:
    """Like `read`, but a missing record is made from its defaults. Every field must have one."""
    return read(path, kind) or kind()


def write(path: Path, record: object, *, durable: bool = True) -> None:
    """Replace a record atomically, so that a reader sees either the old one or the new one.

    With `durable`, that also holds after a power cut.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_encoded(record))
            if durable:
                file.flush()
                system.flush_to_disk(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def edit(path: Path, kind: type[T]) -> Iterator[T]:
    """Read, change and write a record that several processes share."""
    with locks.hold_and_remove(path.with_suffix(".lock"), locks.Rank.RECORD):
        record = read_or_default(path, kind)
        yield record
        write(path, record)


class RecordLog(Generic[T]):
    """A log of records, one on each line. The oldest are dropped when the file is rotated."""

    def __init__(self, path: Path, kind: Any) -> None:
        self.on_failure: Callable[[OSError], None] = lambda error: None
        self._file = RotatingFile(path, _MAX_LOG_BYTES)
        self._kind = kind

    def append(self, record: T) -> None:
        try:
            self._file.append(_encoded(record) + b"\n")
        except OSError as error:  # A full disk must not stop the work that is being logged.
            self.on_failure(error)

    def clear(self) -> None:
        with logs.ignoring(OSError):
            self._file.clear()

    def read(self, following: Iterator[object] | None = None) -> Iterator[T]:
        """Yield the stored records, and then new ones for as long as `following` yields."""
        partial = b""
        for chunk in self._file.chunks(following):
            *lines, partial = (partial + chunk).split(b"\n")
            yield from self._parsed(lines)

    def tail(self, size: int) -> list[T]:
        return list(self._parsed(self._file.tail(size).splitlines()))

    def _parsed(self, lines: list[bytes]) -> Iterator[T]:
        for line in lines:
            try:
                record = from_plain(json.loads(line), self._kind)
            except MALFORMED:  # A write was cut short, or a later release wrote the line.
                continue
            yield record
