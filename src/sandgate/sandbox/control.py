"""A command's connection to its workspace's supervisor, through a socket in the host-only state."""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

from sandgate import errors, process
from sandgate.errors import SandboxError, StuckError
from sandgate.process import Input, Result, TooMuchOutput
from sandgate.records import Json
from sandgate.workspace.model import Workspace

SOCKET = "control.sock"
STDOUT, STDERR, EXIT = 1, 2, 3
_MAX_FRAME = 1 << 20
_SILENCE = 600
_PING_PATIENCE = 5
VERSION = 2  # Of what the supervisor and its image can do. The first had no number.


def stuck(ws: Workspace, what: str = "the sandbox's supervisor") -> StuckError:
    return StuckError(
        f"{what} does not answer", f"`sandgate stop{ws.flag}` ends it; the work is kept"
    )


def connect(ws: Workspace, timeout: float | None = None) -> socket.socket | None:
    sock, path = socket.socket(socket.AF_UNIX), str(ws.host / SOCKET)
    sock.settimeout(timeout)
    try:
        if len(path.encode(errors="replace")) < 100:
            sock.connect(path)
        else:  # A socket's path may not be longer than that.
            with contextlib.chdir(ws.host):
                sock.connect(SOCKET)
    except (FileNotFoundError, ConnectionRefusedError):
        sock.close()
        return None
    except (BlockingIOError, TimeoutError):  # Its queue is full of others that wait.
        sock.close()
        raise stuck(ws) from None
    return sock


def send(sock: socket.socket, content: bytes) -> None:
    sock.sendall(len(content).to_bytes(4) + content)


def request(sock: socket.socket, op: str, **fields: Any) -> None:
    with contextlib.suppress(OSError):  # The read that follows notices.
        send(sock, json.dumps({"op": op, **fields}).encode())


def ping(ws: Workspace, *, inside: bool = False) -> Json | None:
    """None if no supervisor listens. With `inside`, the relay must answer too."""
    if not (sock := connect(ws, _PING_PATIENCE * (3 if inside else 1))):
        return None
    try:
        with sock, sock.makefile("rb") as reader:
            request(sock, "ping", inside=inside)
            answer: Json | None = json.loads(reader.readline() or b"null")
    except TimeoutError:
        raise stuck(ws) from None
    except OSError:
        return None
    if answer and answer.get("silent"):
        raise stuck(ws, "the sandbox")
    return answer


def ended() -> SandboxError:
    return SandboxError(
        "the sandbox ended, or could not start a process",
        "run the command again; if the sandbox is out of processes, raise limits.pids",
    )


def checked(reply: Json) -> Json:
    if error := reply.get("error"):
        raise getattr(errors, error["kind"], SandboxError)(error["cause"], error["hint"])
    return reply


def output(sock: socket.socket) -> Iterator[tuple[int, bytes]]:
    """A command's frames, until its exit or the stream's end. They come from inside."""
    with contextlib.suppress(OSError), sock.makefile("rb") as reader:
        while (
            len(header := reader.read(5)) == 5
            and (size := int.from_bytes(header[1:])) <= _MAX_FRAME
        ):
            yield header[0], reader.read(size)


def exit_code(body: bytes) -> int:
    return min(int(body), 255) if body.isdigit() and len(body) < 4 else 255


def feed(sock: socket.socket, stdin: Input) -> None:
    with contextlib.suppress(OSError, ValueError):
        for chunk in (
            [stdin] if isinstance(stdin, bytes) else iter(lambda: stdin.read(1 << 18), b"")
        ):
            sock.sendall(chunk)
        sock.shutdown(socket.SHUT_WR)


class Control:
    """Runs Sandgate's own commands inside, and asks the supervisor questions."""

    def __init__(self, dial: Callable[[], socket.socket | None], *, outdated: bool = False) -> None:
        self._dial, self.outdated = dial, outdated

    @classmethod
    def of(cls, ws: Workspace) -> Control | None:
        """None unless the sandbox is running, and has its files. Raises if it is stuck."""
        if not (answer := ping(ws)) or answer.get("starting"):
            return None
        return cls(lambda: connect(ws), outdated=answer.get("version") != VERSION)

    def open(self, op: str, **fields: Any) -> socket.socket:
        if not (sock := self._dial()):
            raise ended()
        request(sock, op, **fields)
        return sock

    def ask(self, op: str, **fields: Any) -> Json:
        """Empty if the sandbox ended first."""
        with (
            contextlib.suppress(OSError),
            self.open(op, **fields) as sock,
            sock.makefile("rb") as reader,
        ):
            return checked(json.loads(reader.readline() or b"{}"))
        return {}

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
        as_user: bool = False,
    ) -> Result:
        """`as_user` gives it the variables that the user's commands get."""
        out, err, size = bytearray(), b"", 0
        with self.open("run", argv=list(argv), env=dict(env or {}), as_user=as_user) as sock:
            sock.settimeout(None if as_user else _SILENCE)
            threading.Thread(target=feed, args=(sock, stdin), daemon=True).start()
            for kind, body in output(sock):
                if kind == EXIT:
                    return Result(exit_code(body), bytes(out), err)
                if kind == STDERR:
                    err = (err + body)[-(1 << 16) :]
                elif (size := size + len(body)) > limit:
                    raise TooMuchOutput(f"{argv[0]}, in the sandbox,")
                else:
                    (stdout.write if stdout else out.extend)(body)
        raise ended()


class Session:
    """Keeps the sandbox up while it is open. Closing it ends the commands that it started."""

    def __init__(self, ws: Workspace, sock: socket.socket) -> None:
        import queue

        self.ws, self._socket = ws, sock
        self.control = Control(lambda: connect(ws))
        self.on_notice: Callable[[str], None] = lambda text: None
        self._replies = queue.SimpleQueue[Json]()
        self._last: Json | None = None
        self.info: Json = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._socket.makefile("rb") as reader:
            for line in reader:
                message = json.loads(line)
                if "notice" in message:
                    self.on_notice(message["notice"])
                else:
                    self._replies.put(message)
        cause = "the sandbox's supervisor died"
        hint = f"`sandgate status{self.ws.flag}` shows the work that it left"
        self._replies.put({"left": True, "ended": {"cause": cause, "hint": hint, "code": 125}})

    def reply(self) -> Json:
        """Once the supervisor has said goodbye, that is the answer to everything."""
        message = self._last or checked(self._replies.get())
        if message.get("left"):
            self._last = message
        return message

    def tell(self, op: str, **fields: Any) -> None:
        request(self._socket, op, **fields)

    def ask(self, op: str, **fields: Any) -> Json:
        self.tell(op, **fields)
        if (message := self.reply()).get("left"):
            raise SandboxError(message["ended"]["cause"], message["ended"]["hint"])
        return message

    def leave(self, code: int | None = None) -> Json:
        """Waits for a sync, but not for the tear-down. Returns what happened meanwhile."""
        self.tell("leave", code=code)
        while not (message := self.reply()).get("left"):
            pass
        self.close()
        return message

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
