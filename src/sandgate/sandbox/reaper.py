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

from sandgate import records
from sandgate.errors import EngineError
from sandgate.home import Home
from sandgate.sandbox.endpoint import Endpoint
from sandgate.sandbox.engine import Engine, Refused


def markers(host: Path) -> list[Path]:
    return sorted(host.glob("containers/sandgate-*"))


def unconfined(home: Home, endpoint: Endpoint) -> list[str]:
    """The workspaces on this engine whose running sandbox is from before confinement."""
    found = []
    for marker in home.state.glob("workspaces/*/host/containers/sandgate-*"):
        record = records.read(marker)
        old = record and not record.get("confined") and record["endpoint"]["url"] == endpoint.url
        if old and records.is_held(marker):
            found.append(marker.parents[2].name)
    return found


def remove(marker: Path) -> None:
    if not (record := records.read(marker)):
        return
    engine = Engine(Endpoint(**record["endpoint"]))
    try:
        if record["services"]:
            for found in engine.labelled("containers", f"sandgate.sandbox={marker.name}"):
                if f"/{marker.name}" not in found["Names"]:
                    engine.remove_container(found["Id"])
        engine.remove_container(marker.name)
    except Refused:
        raise
    except EngineError:
        pass  # A stopped engine runs nothing, and a remote relay gives up by itself.
    marker.unlink(missing_ok=True)


def clear(host: Path) -> bool:
    """Remove abandoned containers. False while a supervisor still has one."""
    settled = True
    for marker in markers(host):
        try:
            with records.lock(marker, wait=False, create=False):
                remove(marker)
        except BlockingIOError:
            settled = False
        except FileNotFoundError:
            continue
    return settled


@contextmanager
def guarding(marker: Path, endpoint: Endpoint, *, services: bool) -> Iterator[None]:
    """Leaves a small shell waiting on a pipe, which runs this module if the pipe just closes."""
    marker.parent.mkdir(exist_ok=True)
    records.write(marker, {"endpoint": endpoint._asdict(), "services": services, "confined": True})
    script = 'read -r _ || exec "$@"'
    argv = [
        "/bin/sh",
        "-c",
        script,
        "sandgate-reaper",
        sys.executable,
        "-Pm",
        __name__,
        str(marker),
    ]
    reading, writing = os.pipe()
    with records.lock(marker):
        subprocess.Popen(argv, stdin=reading, start_new_session=True)
        os.close(reading)
        try:
            yield
        finally:
            remove(marker)
            with suppress(OSError):
                os.write(writing, b"\n")


if __name__ == "__main__":
    remove(Path(sys.argv[1]))
