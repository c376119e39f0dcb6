"""Reads a container's output.

The engine sends stdout and stderr on one stream. Each piece has an eight-byte header that says
which of the two it belongs to, and how long it is.
"""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator

from sandgate.backends.base import OutputChunk
from sandgate.base import logs

_HEADER_SIZE = 8
_STDOUT = 1


class Splitter:
    """Splits the engine's stream into stdout and stderr. A chunk may end anywhere."""

    def __init__(self) -> None:
        self._header = b""
        self._bytes_left = 0
        self._is_stderr = False

    def split(self, data: bytes) -> Iterator[OutputChunk]:
        offset = 0
        while offset < len(data):
            if self._bytes_left:
                piece = data[offset : offset + self._bytes_left]
                self._bytes_left -= len(piece)
                yield OutputChunk(self._is_stderr, piece)
            else:
                piece = data[offset : offset + _HEADER_SIZE - len(self._header)]
                self._header += piece
                if len(self._header) == _HEADER_SIZE:
                    self._is_stderr = self._header[0] != _STDOUT
                    self._bytes_left = int.from_bytes(self._header[4:])
                    self._header = b""
            offset += len(piece)


def pieces(sock: socket.socket) -> Iterator[OutputChunk]:
    """Yield a container's output until the container ends or the socket is shut down."""
    splitter = Splitter()
    with logs.ignoring(OSError):
        while chunk := sock.recv(1 << 16):
            yield from splitter.split(chunk)


class OutputWatch:
    """Keeps the last part of a service's output, which the engine loses when the container ends."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._tail = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self._socket:
            for piece in pieces(self._socket):
                self._tail = (self._tail + piece.data)[-2000:]

    def has_stopped(self, timeout: float) -> bool:
        self._reader.join(timeout)
        return not self._reader.is_alive()

    def last_output(self) -> str:
        return self._tail.decode(errors="replace").strip()

    def close(self) -> None:
        with logs.ignoring(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
