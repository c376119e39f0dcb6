"""A command's connection to its workspace's supervisor."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Mapping, Sequence
from typing import IO

from msgspec import structs

from sandgate.base import locks, logs, process, serialization
from sandgate.base.errors import SandboxError, StuckError
from sandgate.sandbox.protocol import control, frames
from sandgate.workspace.model import Workspace

_PING_TIMEOUT = 5
_LONGEST_SOCKET_PATH = 100
# The current folder is shared by all threads. Without this lock, one thread could connect to the
# socket of another thread's workspace.
_changing_folder = threading.Lock()


def is_supervised(ws: Workspace) -> bool:
    return locks.is_held(ws.sandbox.supervisor_lock)


def stuck(ws: Workspace, what: str = "the sandbox's supervisor") -> StuckError:
    return StuckError(
        f"{what} does not answer", f"`sandgate stop{ws.flag}` ends it; the work is kept"
    )


def _other_version(ws: Workspace, version: int) -> SandboxError:
    age = "an earlier" if version < control.VERSION else "a later"
    return SandboxError(
        f"this sandbox was started by {age} Sandgate",
        f"run `sandgate stop{ws.flag}`; its work stays, and the next start is of this version",
    )


def connect(ws: Workspace, timeout: float | None = None) -> socket.socket | None:
    sock, path = socket.socket(socket.AF_UNIX), ws.sandbox.control_socket
    sock.settimeout(timeout)
    try:
        if len(bytes(path)) < _LONGEST_SOCKET_PATH:
            sock.connect(str(path))
        else:
            with _changing_folder, contextlib.chdir(path.parent):
                sock.connect(path.name)
    except (FileNotFoundError, ConnectionRefusedError):
        sock.close()
        return None
    except (BlockingIOError, TimeoutError):
        # The supervisor is not accepting connections, and its socket's queue has filled up.
        sock.close()
        raise stuck(ws) from None
    return sock


def send(sock: socket.socket, request: control.Request) -> None:
    with logs.ignoring(OSError):  # If the connection is broken, the next read shows that.
        sock.sendall(control.encode_request(request))


def _exchange(sock: socket.socket, request: control.Request) -> bytes:
    """Send one request, and return the reply's line, or nothing if the supervisor ended first."""
    with sock, sock.makefile("rb") as reader:
        send(sock, request)
        try:
            line = reader.readline()
        except ConnectionError:
            return b""
    return line if line.endswith(b"\n") else b""


def ping(ws: Workspace, *, inside: bool = False) -> control.Pong | None:
    """None if no supervisor listens. With `inside`, the relay must answer too."""
    sock = connect(ws, _PING_TIMEOUT * (3 if inside else 1))
    try:
        line = _exchange(sock, control.Ping(inside)) if sock else b""
    except TimeoutError:
        raise stuck(ws) from None
    if not line:
        return None
    pong: control.Pong = serialization.decode(line, control.Pong)
    if pong.silent:
        raise stuck(ws, "the sandbox")
    return pong


def ask_to_stop(ws: Workspace) -> None:
    """Ask the supervisor to stop. A supervisor of any version understands this request."""
    sock = connect(ws)
    if sock:
        _exchange(sock, control.Stop())


class Control:
    """Runs Sandgate's own commands inside, and asks the supervisor questions."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws

    @classmethod
    def of(cls, ws: Workspace, *, check_inside: bool = False) -> Control | None:
        """None unless the sandbox is running, and has been given the workspace's files.

        Raises if the sandbox is stuck, or if another version of Sandgate started it.
        """
        pong = ping(ws, inside=check_inside)
        if pong and pong.version != control.VERSION:
            raise _other_version(ws, pong.version)
        return cls(ws) if pong and not pong.starting else None

    def _ask(self, request: control.Request) -> control.AnyReply | None:
        sock = connect(self._ws)
        line = _exchange(sock, request) if sock else b""
        reply = control.decode_reply(line) if line else None
        if isinstance(reply, control.Failure):
            raise reply.error()
        return reply

    def _info(self, request: control.Request) -> control.SandboxInfo | None:
        reply = self._ask(request)
        return reply if isinstance(reply, control.SandboxInfo) else None

    def screen_text(self) -> str | None:
        """What the agent's screen shows, if it has one."""
        reply = self._ask(control.ReadScreen())
        return reply.text if isinstance(reply, control.ScreenText) else None

    def describe(self) -> control.SandboxInfo | None:
        """None if the sandbox has just ended."""
        return self._info(control.Describe())

    def reload(self, key_values: Mapping[str, str] | None = None) -> control.SandboxInfo | None:
        """Returns once the settings and rules on disk are in force."""
        return self._info(control.Reload(dict(key_values or {})))

    def open(self, request: control.Run) -> socket.socket:
        sock = connect(self._ws)
        if not sock:
            raise frames.sandbox_ended()
        send(sock, structs.replace(request, root=self._ws.inside))
        return sock

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: process.Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
        as_user: bool = False,
    ) -> process.Result:
        """Run a command inside.

        With `as_user`, it gets the variables that the user's commands get.
        """
        with self.open(control.Run(list(argv), dict(env or {}), as_user)) as sock:
            sock.settimeout(None if as_user else frames.SILENCE)
            return frames.collect(sock, argv[0], stdin, stdout, limit)
