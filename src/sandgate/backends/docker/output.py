"""A container's output. The engine puts eight bytes before each piece, to tell stdout from stderr."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator

from sandgate.backends.base import Piece
from sandgate.base import logs

_HEADER_SIZE = 8
_STDOUT = 1


class Splitter:
    """Takes the stream in chunks of any size."""

    def __init__(self) -> None:
        self._header = b""
        self._left = 0
        self._is_stderr = False

    def split(self, data: bytes) -> Iterator[Piece]:
        at = 0
        while at < len(data):
            if self._left:
                piece = data[at : at + self._left]
                self._left -= len(piece)
                yield Piece(self._is_stderr, piece)
            else:
                piece = data[at : at + _HEADER_SIZE - len(self._header)]
                self._header += piece
                if len(self._header) == _HEADER_SIZE:
                    self._is_stderr = self._header[0] != _STDOUT
                    self._left = int.from_bytes(self._header[4:])
                    self._header = b""
            at += len(piece)


def pieces(sock: socket.socket) -> Iterator[Piece]:
    """Until the container ends, or the socket is shut."""
    splitter = Splitter()
    with logs.ignoring(OSError):
        while chunk := sock.recv(1 << 16):
            yield from splitter.split(chunk)


class OutputWatch:
    """Keeps the end of a service's output, since the engine's copy goes with the container."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._end = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self._socket:
            for piece in pieces(self._socket):
                self._end = (self._end + piece.data)[-2000:]

    def has_stopped(self, timeout: float) -> bool:
        self._reader.join(timeout)
        return not self._reader.is_alive()

    def last_output(self) -> str:
        return self._end.decode(errors="replace").strip()

    def close(self) -> None:
        with logs.ignoring(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
