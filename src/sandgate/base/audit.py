"""The audit record: one log for all projects, which is only appended to, and outlives workspaces.

An event must hold no key, no prompt, and no text that an agent has written, apart from the names of
hosts, models and flagged files.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sandgate.base import locks, logs, storage
from sandgate.base.paths import Home
from sandgate.base.serialization import MALFORMED, Json, to_plain

MAX_FILE_BYTES = 16 * 1024**2  # One older file is kept besides.
_EVERY_EVENT_HAS = {"at": float, "event": str}


def _file(home: Home) -> logs.RotatingFile:
    return logs.RotatingFile(home.audit, MAX_FILE_BYTES)


def _ends_in_mid_line(path: Path) -> bool:
    """Whether a crash or a full disk has cut the last event short."""
    if not path.exists() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"


def record(
    home: Home, event: str, original: Path | None, workspace: str | None, **details: object
) -> None:
    """Add an event. Its time is now, unless `details` has `at`. A full disk loses it."""
    line = {
        "format": storage.FORMAT,
        "at": time.time(),
        "event": event,
        "project": original.name if original else None,
        "original": original,
        "workspace": workspace,
        **details,
    }
    with logs.ignoring(OSError):
        home.make(home.state)
        # Without the lock, two writers could each move the full file aside, and so lose it.
        with locks.hold_while_alive(home.audit_lock):
            start = b"\n" if _ends_in_mid_line(home.audit) else b""
            _file(home).append(start + json.dumps(to_plain(line)).encode() + b"\n")


def read(home: Home, containing: str = "") -> Iterator[Json]:
    """The events in the order of their arrival. `containing` spares parsing the other lines."""
    for chunk in _file(home).chunks():
        for line in chunk.split(b"\n"):
            if containing.encode() not in line:
                continue
            try:
                event = json.loads(line)
            except MALFORMED:
                continue
            if isinstance(event, dict) and all(
                isinstance(event.get(name), kind) for name, kind in _EVERY_EVENT_HAS.items()
            ):
                event.pop("format", None)
                yield event
