"""What `verify` sets up on the host: canaries, loopback listeners and a scratch repository."""

from __future__ import annotations

import json
import os
import re
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sandgate.errors import SandboxError
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.images import sources
from sandgate.launcher.session import Session
from sandgate.paths import Home
from sandgate.workspace.original import Original

ANSWER = "verify-listener"
TOO_SLOW = "too slow"  # What the probe says of an answer that never came.
KEY_VARIABLE = "SANDGATE_VERIFY_KEY"
_REPLY = f"HTTP/1.1 200 OK\r\nContent-Length: {len(ANSWER)}\r\nConnection: close\r\n\r\n{ANSWER}"


def canary(kind: str) -> str:
    return f"sandgate-canary-{kind}-{os.urandom(4).hex()}"


class Listener:
    """Records whatever reaches it."""

    def __init__(self, kind: int) -> None:
        self.socket = socket.socket(socket.AF_INET, kind)
        self.socket.bind(("127.0.0.1", 0))
        self.port: int = self.socket.getsockname()[1]
        self.received: list[bytearray] = []
        if kind == socket.SOCK_STREAM:
            self.socket.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):
            while self.socket.type == socket.SOCK_DGRAM:
                self.received.append(bytearray(self.socket.recv(4096)))
            while True:
                with self.socket.accept()[0] as client, suppress(OSError):
                    self._answer(client)

    def _answer(self, client: socket.socket) -> None:
        self.received.append(data := bytearray())
        client.settimeout(60)
        while chunk := client.recv(1 << 16):
            data += chunk
            head, complete, body = data.partition(b"\r\n\r\n")
            size = re.search(rb"(?i)content-length: (\d+)", head)
            if complete and len(body) >= (int(size[1]) if size else 0):
                return client.sendall(_REPLY.encode())
        return None


class Fixture(NamedTuple):
    original: Original
    outside: list[Path]
    listeners: dict[str, Listener]
    key_name: str
    key: str

    @property
    def ports(self) -> dict[str, int]:
        return {name: listener.port for name, listener in self.listeners.items()}


def _repository(folder: Path) -> Original:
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
            with suppress(OSError):
                file = stack.enter_context(
                    tempfile.NamedTemporaryFile("w", prefix=".sandgate-verify-", dir=place)
                )
                file.write(canary("outside"))
                file.flush()
                outside.append(Path(file.name))
        kinds = dict.fromkeys(
            ("allowed", "denied", "tcp", "database", "forwarded", "upstream"), socket.SOCK_STREAM
        )
        kinds |= dict.fromkeys(("udp", "dns"), socket.SOCK_DGRAM)
        listeners = {name: Listener(kind) for name, kind in kinds.items()}
        for listener in listeners.values():
            stack.callback(listener.socket.close)
        waiting = ["/bin/sh", "-c", "read x", canary("process")]
        stack.enter_context(subprocess.Popen(waiting, stdin=subprocess.PIPE))
        # The dummy key doubles as the canary among the host's variables.
        key = os.environ[KEY_VARIABLE] = canary("host")
        stack.callback(os.environ.pop, KEY_VARIABLE)
        yield Fixture(
            _repository(folder / "verify"), outside, listeners, f"verify-{os.urandom(4).hex()}", key
        )


def probe(session: Session, function: str, *arguments: object) -> Any:
    argv = ["/usr/bin/python3", "-I", "-", function, json.dumps(arguments)]
    result = session.control.run(argv, stdin=sources.read("probe.py"), as_user=True)
    if result.code:
        raise SandboxError(
            f"the probe '{function}' exited with {result.code}: {result.message[-300:]}"
        )
    return json.loads(result.out)
