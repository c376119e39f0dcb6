"""Makes sure that a container is gone, even if its supervisor was killed and its relay hangs.

Each container has a marker file, which its supervisor keeps locked.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from sandgate.backends import registry
from sandgate.base import locks, logs, storage
from sandgate.base.errors import EngineError, EngineRefusal, SandgateError
from sandgate.base.paths import WorkspacePaths
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:
    from sandgate.backends.base import Backend

# Runs its arguments if its stdin closes without a line.
_WAITER = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sandgate-reaper"]
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 60
_TIMEOUT = 3600


class _Marker(Struct):
    endpoint: Endpoint
    unreached: bool = False  # Its engine could not be asked to remove it.


def _remove(file: Path, *, retry: bool = True) -> None:
    """The marker stays for as long as the container may. `gc` finds one whose marker is damaged."""
    marker = storage.read_if_sound(file, _Marker)
    if marker and marker.unreached and not retry:
        return
    try:
        if marker:
            registry.backend_at(marker.endpoint).instance(file.name).destroy()
    except EngineRefusal:
        raise
    except EngineError:
        # Commands go on: a stopped engine runs nothing, and a remote relay gives up by itself.
        if marker and not marker.unreached:
            storage.write(file, structs.replace(marker, unreached=True))
        return
    file.unlink(missing_ok=True)


def _keep_trying(file: Path) -> None:
    pause, deadline = _FIRST_PAUSE, time.monotonic() + _TIMEOUT
    while True:
        with logs.ignoring(SandgateError, OSError):
            _remove(file)
        if not file.exists() or time.monotonic() > deadline:
            return
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def clear(paths: WorkspacePaths, *, retry: bool = False) -> bool:
    """Remove abandoned containers. False while a supervisor still has one.

    Only with `retry` is an engine asked again that could not be reached, since that can be slow.
    """
    settled = True
    for file in paths.every_marker():
        try:
            with locks.presence(file, wait=False, create=False):
                _remove(file, retry=retry)
        except BlockingIOError:
            settled = False
        except FileNotFoundError:
            continue
    return settled


@contextmanager
def guarding(file: Path, backend: Backend) -> Iterator[None]:
    """Leaves a small shell waiting on a pipe, which runs this module if the pipe just closes."""
    file.parent.mkdir(exist_ok=True)
    storage.write(file, _Marker(backend.endpoint))
    reading, writing = os.pipe()
    with locks.presence(file):
        argv = [*_WAITER, sys.executable, "-Pm", __name__, str(file)]
        subprocess.Popen(argv, stdin=reading, start_new_session=True)
        os.close(reading)
        try:
            yield
        finally:
            _remove(file)
            if not file.exists():
                with logs.ignoring(OSError):
                    os.write(writing, b"\n")


if __name__ == "__main__":
    _keep_trying(Path(sys.argv[1]))
