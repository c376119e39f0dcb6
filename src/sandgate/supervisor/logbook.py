"""The supervisor's own log, `supervisor.log`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sandgate import logs
from sandgate.paths import WorkspacePaths

_MAX_BYTES = 1024**2


@contextmanager
def keeping(paths: WorkspacePaths) -> Iterator[None]:
    file = logs.RotatingFile(paths.supervisor_log, _MAX_BYTES)

    def write(line: logs.Line) -> None:
        if not line.is_detail:
            with suppress(OSError):  # The disk may be full, or the workspace removed.
                file.append(f"{logs.stamped(line)}\n".encode())

    with logs.listening(write):
        yield
