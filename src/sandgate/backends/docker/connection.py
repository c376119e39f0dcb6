"""Opens a connection to the engine: to its socket, or through ssh or TLS."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import subprocess
import time
from typing import IO
from urllib.parse import urlsplit

from sandgate.backends.docker import advice, products
from sandgate.base import logs, process
from sandgate.base.errors import EngineError
from sandgate.config.endpoint import Endpoint

_PODMAN_TIMEOUT = 300
_SSH_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)


def _dial_stdio_command(endpoint: Endpoint) -> list[str]:
    """A program whose stdin and stdout are a connection to the engine."""
    parts = urlsplit(endpoint.url)
    if parts.scheme == "ssh":
        options = [f"-o{option}" for option in _SSH_OPTIONS]
        options += [f"-l{parts.username}"] if parts.username else []
        options += [f"-p{parts.port}"] if parts.port else []
        host_option = ["--host", f"unix://{parts.path}"] if parts.path.strip("/") else []
        remote = shlex.join(["docker", *host_option, "system", "dial-stdio"])
        return ["ssh", "-T", *options, "--", parts.hostname or "", remote]
    tls = []
    folder = endpoint.certificates
    if folder:
        tls = ["--tlsverify" if endpoint.verify else "--tls"]
        for flag, name in (("tlscacert", "ca"), ("tlscert", "cert"), ("tlskey", "key")):
            file = f"{folder}/{name}.pem"
            tls += [f"--{flag}={file}"] if os.path.exists(file) else []
    return ["docker", "--host", endpoint.url, *tls, "system", "dial-stdio"]


class Dialler:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._child_stderr: IO[bytes] | None = None
        self._children: list[subprocess.Popen[bytes]] = []

    def _connect(self, path: str) -> socket.socket:
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.connect(path)
        except OSError:
            sock.close()
            raise
        return sock

    def _start_podman(self, path: str) -> socket.socket:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        service = ["podman", "system", "service", "--time", "60", self.endpoint.url]
        child = self._spawn(service, subprocess.DEVNULL)
        deadline = time.monotonic() + _PODMAN_TIMEOUT
        while time.monotonic() < deadline:
            with logs.ignoring(OSError):
                return self._connect(path)
            if child.poll() is not None:
                break
            time.sleep(0.05)
        raise self.lost()

    def _spawn(self, argv: list[str], stdio: int) -> subprocess.Popen[bytes]:
        if not shutil.which(argv[0]):
            raise EngineError(f"{self.endpoint.url} needs the `{argv[0]}` program", "install it")
        logs.detail(f"{argv[0]}: started, to reach {self.endpoint.url}")
        self._child_stderr = process.scratch_file()
        env = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
        child = subprocess.Popen(
            argv,
            stdin=stdio,
            stdout=stdio,
            stderr=self._child_stderr,
            env=env,
            cwd="/",
            start_new_session=True,
        )
        self._children = [*(old for old in self._children if old.poll() is None), child]
        return child

    def lost(self) -> EngineError:
        said = os.pread(self._child_stderr.fileno(), 2000, 0) if self._child_stderr else b""
        detail = " ".join(said.decode(errors="replace").split()) or "the connection closed"
        return EngineError(
            f"cannot reach the engine at {self.endpoint.url}: {detail}",
            advice.explain(detail)
            or "check that `docker info` works with it, without a password prompt",
        )

    def dial(self) -> socket.socket:
        path = self.endpoint.socket
        if not path:
            ours, theirs = socket.socketpair()
            with theirs:
                self._spawn(_dial_stdio_command(self.endpoint), theirs.fileno())
            return ours
        try:
            return self._connect(path)
        except PermissionError:
            raise EngineError(
                f"you have no permission to use the engine's socket, {path}",
                "use a rootless engine; or run `sudo usermod -aG docker $USER`, and log in again",
            ) from None
        except OSError as error:
            if self.endpoint.on_demand:
                return self._start_podman(path)
            to_start = products.listening_at(os.path.realpath(path)).to_start
            if isinstance(error, ConnectionRefusedError):
                raise EngineError(f"the engine at {path} is stopped", to_start) from None
            raise EngineError(f"no container engine was found at {path}", to_start) from None
