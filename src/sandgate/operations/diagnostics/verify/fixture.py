"""What `verify` sets up on the host: canaries, loopback listeners and a scratch repository.

A canary is a unique string that the checks look for, to tell what has reached the sandbox. This
module also runs the probe, the script that does the looking inside.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.container_paths import PYTHON
from sandgate.base.errors import SandboxError
from sandgate.base.paths import Home
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.images import sources
from sandgate.operations.diagnostics.verify.listener import Listener
from sandgate.sandbox.client.session import Session
from sandgate.workspace.original import Original

TOO_SLOW = "too slow"  # What the probe reports when no answer came in time.
KEY_VARIABLE = "SANDGATE_VERIFY_KEY"
# No real name server knows these, and nothing connects to them.
ALLOWED_NAME, DENIED_NAME = "allowed.sandgate.invalid", "denied.sandgate.invalid"
_SERVERS = (
    *("allowed", "denied", "tcp", "database", "forwarded"),
    *("upstream", "read_only", "registry", "model"),
)


def canary(kind: str) -> str:
    return f"sandgate-canary-{kind}-{os.urandom(4).hex()}"


class Fixture(Struct, frozen=True):
    original: Original
    outside: list[Path]
    listeners: dict[str, Listener]
    key_name: str
    key: str

    @property
    def ports(self) -> dict[str, int]:
        return {name: listener.port for name, listener in self.listeners.items()}


def repository(folder: Path) -> Original:
    git = HostGit(folder / ".git", folder).initialise("sha1").using(**objects.CARRIER)
    (folder / "committed.txt").write_text(canary("committed"))
    (folder / ".gitignore").write_text("ignored.txt\n")
    git.run("add", "-A")
    git.run("commit", "-qm", "Start")
    (folder / "ignored.txt").write_text(canary("ignored"))
    return Original(folder)


@contextmanager
def prepared(home: Home, work_dir: Path) -> Iterator[Fixture]:
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir=home.make(home.verify_fixtures)))
        )
        outside = []
        work_dir.mkdir(parents=True, exist_ok=True)
        for place in (folder, work_dir, Path.home()):
            with logs.ignoring(OSError):
                file = stack.enter_context(
                    tempfile.NamedTemporaryFile("w", prefix=".sandgate-verify-", dir=place)
                )
                file.write(canary("outside"))
                file.flush()
                outside.append(Path(file.name))
        kinds = dict.fromkeys(_SERVERS, socket.SOCK_STREAM)
        kinds |= dict.fromkeys(("udp", "dns"), socket.SOCK_DGRAM)
        listeners = {name: Listener(kind) for name, kind in kinds.items()}
        for listener in listeners.values():
            stack.callback(listener.close)
        waiting = ["/bin/sh", "-c", "read x", canary("process")]
        stack.enter_context(subprocess.Popen(waiting, stdin=subprocess.PIPE))
        # The dummy key doubles as the canary among the host's variables.
        key = os.environ[KEY_VARIABLE] = canary("host")
        stack.callback(os.environ.pop, KEY_VARIABLE)
        yield Fixture(
            repository(folder / "verify"), outside, listeners, f"verify-{os.urandom(4).hex()}", key
        )


def probe(session: Session, function: str, *arguments: object, with_sudo: bool = False) -> Any:
    argv = [PYTHON, "-I", "-", function, json.dumps(arguments)]
    if with_sudo:  # Without fakeroot's library, the probe sees what is true.
        argv = ["sudo", "env", "-u", "LD_PRELOAD", *argv]
    result = session.control.run(argv, stdin=sources.read("commands/probe.py"), as_user=True)
    if result.code:
        raise SandboxError(
            f"the probe '{function}' exited with {result.code}: {result.message[-300:]}"
        )
    return json.loads(result.out)
