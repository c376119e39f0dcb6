"""What a command wants of a sandbox, and the process that may become its supervisor."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from typing import TYPE_CHECKING

from msgspec import Struct

from sandgate.launcher.place import AT_ROOT, Place
from sandgate.protocol.control import EVERY_STEP
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded


class StartRequest(Struct, frozen=True):
    agent: str | None
    loaded: Loaded | None  # None has the settings read.
    rescue: bool
    only_looking: bool = False  # Sandgate's own visit, for which no tool is installed.
    place: Place = AT_ROOT
    steps: frozenset[str] = EVERY_STEP  # Those that it needs.
    runs_agent: bool = True  # Otherwise it needs only the agent's volume.


def spawn_supervisor(ws: Workspace) -> socket.socket:
    """In its own session, so that it outlives the terminal. It waits on the socket for a plan."""
    ours, theirs = socket.socketpair()
    log = os.open(ws.paths.supervisor_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with theirs:
        subprocess.Popen(
            [sys.executable, "-Pm", "sandgate.supervisor.main"],
            stdin=theirs.fileno(),
            stdout=log,
            stderr=log,
            cwd=ws.paths.host,
            start_new_session=True,
        )
    os.close(log)
    return ours
