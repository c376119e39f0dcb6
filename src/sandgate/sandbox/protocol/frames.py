"""A command's output, as `container/relay/runner.py` frames it: a kind, a length and a body.

The frames come from inside the sandbox, so they are not trusted.
"""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from typing import IO

from sandgate.base import logs
from sandgate.base.errors import SandboxError
from sandgate.base.process import Input, Result, TooMuchOutput

STDOUT, STDERR, EXIT = 1, 2, 3
STOPPED = 4  # A command on a terminal has been suspended.
SILENCE = 600  # Seconds for which a command of Sandgate's own may say nothing.
MAX_FRAME = 1 << 20
_KEPT_STDERR = 1 << 16


def sandbox_ended() -> SandboxError:
    return SandboxError(
        "the sandbox ended, or could not start a process",
        "run the command again; if the sandbox is out of processes, raise limits.pids",
    )


def read(sock: socket.socket) -> Iterator[tuple[int, bytes]]:
    """Yield each frame's kind and body, until the stream ends or is malformed."""
    with logs.ignoring(OSError), sock.makefile("rb") as reader:
        while len(header := reader.read(5)) == 5:
            size = int.from_bytes(header[1:])
            if size > MAX_FRAME:
                return
            yield header[0], reader.read(size)


def encode(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + len(body).to_bytes(4) + body


def exit_code(body: bytes) -> int:
    return min(int(body), 255) if body.isdigit() and len(body) < 4 else 255


def feed(sock: socket.socket, stdin: Input) -> None:
    with logs.ignoring(OSError, ValueError):
        if isinstance(stdin, bytes):
            sock.sendall(stdin)
        else:
            while chunk := stdin.read(1 << 18):
                sock.sendall(chunk)
        sock.shutdown(socket.SHUT_WR)


def collect(
    sock: socket.socket, program: str, stdin: Input, stdout: IO[bytes] | None, limit: int
) -> Result:
    """Give a command its input, and wait for its end."""
    threading.Thread(target=feed, args=(sock, stdin), daemon=True).start()
    out, err, size = bytearray(), b"", 0
    for kind, body in read(sock):
        if kind == EXIT:
            return Result(exit_code(body), bytes(out), err)
        if kind == STDERR:
            err = (err + body)[-_KEPT_STDERR:]
            continue
        size += len(body)
        if size > limit:
            raise TooMuchOutput(f"{program}, in the sandbox,")
        if stdout:
            stdout.write(body)
        else:
            out += body
    raise sandbox_ended()
