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

# A shell that waits on its stdin. If that closes before a line has come, the supervisor has not
# removed the container, and the shell runs its arguments.
_WAITER = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sandgate-reaper"]
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 60
_TIMEOUT = 3600


class _Marker(Struct):
    endpoint: Endpoint
    # The engine was out of reach at an earlier try to remove the container.
    unreached: bool = False


def _remove(file: Path, *, retry: bool = True) -> None:
    """Remove the container that a marker file names, and then the marker.

    The marker stays for as long as the container may exist. A damaged marker names no engine, so it
    is only deleted, and `gc` finds its container.
    """
    marker = storage.read_unless_damaged(file, _Marker)
    if marker and marker.unreached and not retry:
        return
    try:
        if marker:
            registry.backend_at(marker.endpoint).instance(file.name).destroy()
    except EngineRefusal:
        raise
    except EngineError:
        # An engine that is out of reach need not block the user's commands: a stopped engine runs
        # nothing, and a relay on a remote engine exits once it hears nothing.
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
    """Remove abandoned containers. Returns False if a supervisor still owns a container.

    An engine that was out of reach before is asked again only with `retry`, since that can be slow.
    """
    all_abandoned = True
    for file in paths.every_marker():
        try:
            with locks.hold_while_alive(file, wait=False, create=False):
                _remove(file, retry=retry)
        except BlockingIOError:
            all_abandoned = False
        except FileNotFoundError:
            continue
    return all_abandoned


@contextmanager
def guarding(file: Path, backend: Backend) -> Iterator[None]:
    """Remove the container at the end of the block, even if this process is killed first.

    For that case a small shell waits on a pipe. If the pipe closes without a line, the shell runs
    this module as a program, which keeps trying to remove the container.
    """
    file.parent.mkdir(exist_ok=True)
    storage.write(file, _Marker(backend.endpoint))
    reading, writing = os.pipe()
    with locks.hold_while_alive(file):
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
