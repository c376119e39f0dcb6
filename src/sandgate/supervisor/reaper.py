"""Makes sure that a container is gone, even if its supervisor was killed and its relay hangs.

Each container has a marker file, which its supervisor keeps locked.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sandgate import locks, storage
from sandgate.backends import registry
from sandgate.config.endpoint import Endpoint
from sandgate.errors import EngineError, EngineRefusal
from sandgate.paths import Home, WorkspacePaths

if TYPE_CHECKING:
    from sandgate.backends.base import Backend

# Runs its arguments if its stdin closes without a line.
_WAITER = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sandgate-reaper"]


class _Marker(Struct):
    endpoint: Endpoint
    confined: bool = False  # The first release did not confine its sandboxes.


def unconfined(home: Home, endpoint: Endpoint) -> list[str]:
    """The workspaces on this engine whose running sandbox is from before confinement."""
    found = []
    for paths in home.every_workspace():
        for file in paths.every_marker():
            marker = storage.read(file, _Marker)
            if not marker or marker.confined or marker.endpoint.url != endpoint.url:
                continue
            if locks.is_held(file):
                found.append(paths.folder.name)
    return found


def _remove(file: Path) -> None:
    marker = storage.read(file, _Marker)
    if not marker:
        return
    try:
        registry.backend_at(marker.endpoint).instance(file.name).destroy()
    except EngineRefusal:
        raise
    except EngineError:
        pass  # A stopped engine runs nothing, and a remote relay gives up by itself.
    file.unlink(missing_ok=True)


def clear(paths: WorkspacePaths) -> bool:
    """Remove abandoned containers. False while a supervisor still has one."""
    settled = True
    for file in paths.every_marker():
        try:
            with locks.presence(file, wait=False, create=False):
                _remove(file)
        except BlockingIOError:
            settled = False
        except FileNotFoundError:
            continue
    return settled


@contextmanager
def guarding(file: Path, backend: Backend) -> Iterator[None]:
    """Leaves a small shell waiting on a pipe, which runs this module if the pipe just closes."""
    file.parent.mkdir(exist_ok=True)
    storage.write(file, _Marker(backend.endpoint, confined=True))
    reading, writing = os.pipe()
    with locks.presence(file):
        argv = [*_WAITER, sys.executable, "-Pm", __name__, str(file)]
        subprocess.Popen(argv, stdin=reading, start_new_session=True)
        os.close(reading)
        try:
            yield
        finally:
            _remove(file)
            with suppress(OSError):
                os.write(writing, b"\n")


if __name__ == "__main__":
    _remove(Path(sys.argv[1]))
