"""The network log: a line of JSON per connection, with no path, header or body."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sandgate import records

MAX_BYTES = 4 * 1024**2
# `open` marks a connection that has lasted a while; it is logged again when it ends.
Outcome = Literal["allowed", "denied", "failed", "open"]


class Event(NamedTuple):
    time: float
    host: str
    port: int
    verdict: Outcome
    rule: str
    via: str
    sent: int = 0
    received: int = 0


class RotatingFile:
    """Keeps the current file and one before it."""

    def __init__(self, path: Path, most: int = MAX_BYTES) -> None:
        self.path, self.older, self._most = path, path.with_name(f"{path.name}.1"), most

    def append(self, data: bytes) -> None:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, data)
            if os.fstat(descriptor).st_size >= self._most:
                self.path.replace(self.older)
        finally:
            os.close(descriptor)

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self.older.unlink(missing_ok=True)

    def chunks(self, following: Iterator[object] | None = None) -> Iterator[bytes]:
        """All that is there; then, for as long as `following` yields, what is added."""
        done, offsets = False, dict[int, int]()
        while True:
            present = {}
            for path in (self.older, self.path):
                with suppress(FileNotFoundError), path.open("rb") as file:
                    inode = os.fstat(file.fileno()).st_ino
                    file.seek(offsets.get(inode, 0))
                    yield file.read()
                    present[inode] = file.tell()
            offsets = present
            if done or following is None:
                return
            time.sleep(0.1)
            done = next(following, None) is None


class NetworkLog:
    def __init__(self, folder: Path) -> None:
        self._file = RotatingFile(folder / "network.log")

    def write(self, event: Event) -> None:
        with suppress(OSError):  # A full disk must not take the connections down too.
            line = json.dumps({"format": records.FORMAT, **event._asdict()})
            self._file.append(f"{line}\n".encode())

    def read(self, following: Iterator[object] | None = None) -> Iterator[Event]:
        partial = b""
        for chunk in self._file.chunks(following):
            *lines, partial = (partial + chunk).split(b"\n")
            for line in lines:
                with suppress(ValueError):
                    fields = json.loads(line)
                    yield Event(*(fields[name] for name in Event._fields))
