"""The engine's HTTP API, over a socket, ssh or TLS.

Starting a sandbox takes a handful of plain requests, and importing docker-py takes longer than
they do. It is kept for builds and pulls; see `sdk`.
"""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from sandgate import process
from sandgate.errors import EngineError
from sandgate.process import Result
from sandgate.sandbox.endpoint import Endpoint

LABEL = "sandgate"
_SSH_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)


class Refused(EngineError):
    """The engine answered with an error."""

    def __init__(self, status: int, body: bytes) -> None:
        text = body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            text = json.loads(body)["message"]
        super().__init__(f"the engine refused: {text.strip()}", "run `sandgate doctor`")
        self.status = status


def _bridge_command(endpoint: Endpoint) -> list[str]:
    """A program whose stdin and stdout are a connection to the engine."""
    parts = urlsplit(endpoint.url)
    if parts.scheme == "ssh":
        import shlex

        options = [f"-o{option}" for option in _SSH_OPTIONS]
        options += [f"-l{parts.username}"] if parts.username else []
        options += [f"-p{parts.port}"] if parts.port else []
        there = ["--host", f"unix://{parts.path}"] if parts.path.strip("/") else []
        remote = shlex.join(["docker", *there, "system", "dial-stdio"])
        return ["ssh", "-T", *options, "--", parts.hostname or "", remote]
    tls = []
    if folder := endpoint.certificates:
        tls = ["--tlsverify" if endpoint.verify else "--tls"]
        for flag, name in (("tlscacert", "ca"), ("tlscert", "cert"), ("tlskey", "key")):
            file = f"{folder}/{name}.pem"
            tls += [f"--{flag}={file}"] if os.path.exists(file) else []
    return ["docker", "--host", endpoint.url, *tls, "system", "dial-stdio"]


def frames(reader: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The engine marks each piece of a container's output as stdout (1) or stderr (2)."""
    while len(header := reader.read(8)) == 8:
        yield header[0], reader.read(int.from_bytes(header[4:]))


class Engine:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._complaints: IO[bytes] | None = None
        self._bridges: list[subprocess.Popen[bytes]] = []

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
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            with suppress(OSError):
                return self._connect(path)
            if child.poll() is not None:
                break
            time.sleep(0.05)
        raise self._lost()

    def _spawn(self, argv: list[str], stdio: int) -> subprocess.Popen[bytes]:
        if not shutil.which(argv[0]):
            raise EngineError(f"{self.endpoint.url} needs the `{argv[0]}` program", "install it")
        self._complaints = process.scratch_file()
        env = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
        child = subprocess.Popen(
            argv,
            stdin=stdio,
            stdout=stdio,
            stderr=self._complaints,
            env=env,
            cwd="/",
            start_new_session=True,
        )
        self._bridges = [*(old for old in self._bridges if old.poll() is None), child]
        return child

    def _lost(self) -> EngineError:
        said = os.pread(self._complaints.fileno(), 2000, 0) if self._complaints else b""
        detail = " ".join(said.decode(errors="replace").split()) or "the connection closed"
        return EngineError(
            f"cannot reach the engine at {self.endpoint.url}: {detail}",
            "check that `docker info` works with it, without a password prompt",
        )

    def dial(self) -> socket.socket:
        if not (path := self.endpoint.socket):
            ours, theirs = socket.socketpair()
            with theirs:
                self._spawn(_bridge_command(self.endpoint), theirs.fileno())
            return ours
        try:
            return self._connect(path)
        except PermissionError:
            raise EngineError(
                f"you have no permission to use the engine's socket, {path}",
                "use a rootless engine, or join the socket's group and log in again",
            ) from None
        except OSError as error:
            if self.endpoint.on_demand:
                return self._start_podman(path)
            if isinstance(error, ConnectionRefusedError):
                raise EngineError(f"the engine at {path} is stopped", "start it") from None
            raise EngineError(
                f"no container engine was found at {path}",
                "install and start Docker or Podman, or set DOCKER_HOST",
            ) from None

    def _send(self, line: str, body: object, extra: str = "") -> socket.socket:
        content = b"" if body is None else json.dumps(body).encode()
        headers = (
            f"Host: engine\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
        )
        sock = self.dial()
        sock.settimeout(300)
        with suppress(OSError):  # The read that follows explains more.
            sock.sendall(f"{line}\r\n{headers}\r\n{extra}\r\n".encode() + content)
        return sock

    def _status(self, head: bytes) -> int:
        if not head.startswith(b"HTTP/1."):
            raise self._lost()
        return int(head[9:12])

    def raw(self, method: str, path: str, body: object = None, **query: object) -> bytes:
        encoded = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in query.items()}
        # With HTTP/1.0 the answer is never chunked, and ends when the connection does.
        with self._send(f"{method} {path}?{urlencode(encoded)} HTTP/1.0", body) as sock:
            try:
                answer = b"".join(iter(lambda: sock.recv(1 << 16), b""))
            except OSError:
                raise self._lost() from None
        head, _, content = answer.partition(b"\r\n\r\n")
        if (status := self._status(head)) >= 400:
            raise Refused(status, content)
        return content

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        return json.loads(self.raw(method, path, body, **query) or b"null")

    def find(self, path: str) -> Any:
        """None if there is no such thing."""
        try:
            return self.call("GET", path)
        except Refused as error:
            if error.status == 404:
                return None
            raise

    def stream(self, path: str, body: object = None) -> socket.socket:
        upgrade = "Connection: Upgrade\r\nUpgrade: tcp\r\n"
        sock, head = self._send(f"POST {path} HTTP/1.1", body, upgrade), b""
        with suppress(OSError):
            # Look first, so as to take nothing of the stream that follows the head.
            while b"\r\n\r\n" not in head and (seen := sock.recv(4096, socket.MSG_PEEK)):
                before, end, _ = (head + seen).partition(b"\r\n\r\n")
                head += sock.recv(len(before + end) - len(head))
        if (status := self._status(head)) >= 400:
            with sock:
                raise Refused(status, sock.recv(1 << 16))
        sock.settimeout(None)
        return sock

    def start_attached(self, name: str, spec: Mapping[str, Any]) -> socket.socket:
        self.call("POST", "/containers/create", spec, name=name)
        stdin = int(bool(spec.get("OpenStdin")))
        sock = self.stream(f"/containers/{name}/attach?stream=1&stdin={stdin}&stdout=1&stderr=1")
        self.call("POST", f"/containers/{name}/start")
        return sock

    def execute(
        self,
        container: str,
        argv: Sequence[str],
        env: Sequence[str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        """For services. Stdout and stderr come back together, as `err`."""
        import threading

        spec = {
            "Cmd": argv,
            "Env": env,
            "AttachStdin": bool(stdin),
            "AttachStdout": True,
            "AttachStderr": True,
        }
        run = self.call("POST", f"/containers/{container}/exec", spec)["Id"]

        def feed(file: IO[bytes]) -> None:
            with suppress(OSError):
                sock.sendfile(file)
                sock.shutdown(socket.SHUT_WR)

        with self.stream(f"/exec/{run}/start", {}) as sock, sock.makefile("rb") as reader:
            if stdin:
                threading.Thread(target=feed, args=(stdin,), daemon=True).start()
            tail = b""
            with suppress(ConnectionResetError):
                for _, piece in frames(reader):
                    tail = (tail + piece)[-8192:]
        while (state := self.call("GET", f"/exec/{run}/json"))["Running"]:
            time.sleep(0.02)
        return Result(state["ExitCode"], b"", tail)

    def labelled(self, kind: str, *labels: str) -> list[dict[str, Any]]:
        """The `containers`, `volumes` or `images` that carry all these labels."""
        filters = {"label": list(labels)}
        if kind == "volumes":
            found = self.call("GET", "/volumes", filters=filters)["Volumes"] or []
        else:
            found = self.call("GET", f"/{kind}/json", filters=filters, all=int(kind != "images"))
        # Podman joins some filters with "or".
        wanted = [label.partition("=") for label in labels]
        return [
            thing
            for thing in found
            if all(
                k in (has := thing.get("Labels") or {}) and v in ("", has[k]) for k, _, v in wanted
            )
        ]

    def remove_container(self, name: str) -> None:
        """Returns once it is gone, with its anonymous volumes."""
        deadline = time.monotonic() + 30
        while True:
            try:
                self.call("DELETE", f"/containers/{name}", force=1, v=1)
                return
            except Refused as error:  # The engine may be removing it already.
                if error.status == 404:
                    return
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.03)

    def remove_volume(self, name: str) -> bool:
        try:
            self.call("DELETE", f"/volumes/{name}")
        except Refused as error:
            if error.status != 404:
                raise
            return False
        return True
