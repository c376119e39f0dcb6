"""A socket as an `End`, so that it can be joined to a stream of the tunnel or another socket."""

import socket
import struct
from collections import deque
from contextlib import suppress

from relay import loop
from relay.ends import CHUNK, Data, End

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_PROBE_SECONDS = 5
# Connections whose program sends no more. It may be waiting for an answer, or it may have gone.
_half_closed: set["Connection"] = set()


class Connection(End):
    """Reads from its socket only as much as its peer has room for.

    Data that is written before `open` gives it a socket is kept, and sent afterwards.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._unsent: deque[bytes] = deque()
        self._is_ending = self._sent_eof = self.got_eof = False
        self._cannot_send = self._is_closed = False

    def open(self, sock: socket.socket) -> None:
        """Starts using the socket. The connection must have been joined to its peer first."""
        if self._is_closed:
            sock.close()
            return
        self._socket = sock
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            with suppress(OSError):  # The other side may have reset the connection already.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._advance()

    def close(self) -> None:
        self._is_closed = True
        _half_closed.discard(self)
        self._unsent.clear()
        if self._socket:
            loop.close(self._socket)
            self._socket = None

    def fail(self) -> None:
        self.close()
        self.peer.abort()

    def is_spent(self) -> bool:
        """Whether to stop reading from the socket, once sending to it has failed.

        A peer that has no room is not waited for, since it may itself be waiting for this end.
        """
        return self.got_eof or not self.peer.room()

    def _advance(self) -> None:
        """Shuts down or closes the socket if that is due, and tells the loop what to wait for."""
        if not self._socket:
            return
        if self._is_ending and not self._unsent and not self._sent_eof:
            self._sent_eof = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
        if self._cannot_send and self.is_spent():
            self.fail()
        elif self.got_eof and self._sent_eof:
            self.close()
        else:
            read = self._receive if not self.got_eof and self.peer.room() else None
            loop.watch(self._socket, read, self._flush if self._unsent else None)

    def _receive(self) -> None:
        assert self._socket
        try:
            data = self._socket.recv(min(self.peer.room(), CHUNK))
        except BlockingIOError:
            return
        except OSError:
            self.fail()
            return
        if data:
            self.peer.write(data)
        else:
            self.got_eof = True
            self._start_probing()
            self.peer.write_eof()
        self._advance()

    def _start_probing(self) -> None:
        """The kernel answers a probe with a reset once it has forgotten a closed socket.

        That takes it a minute. A socket that is only shut down for writing is never forgotten.
        """
        assert self._socket
        if self._socket.family != socket.AF_UNIX and not self._is_ending:
            _half_closed.add(self)
            with suppress(OSError, AttributeError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_SECONDS)

    def fail_if_reset(self) -> None:
        if self._socket and self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.fail()

    def _send(self, data: Data) -> Data:
        """Sends what the socket will take, and returns the rest.

        A failure does not close the socket, since the last data from the other side can still be
        read.
        """
        assert self._socket
        try:
            size = self._socket.send(data)
        except BlockingIOError:
            return data
        except OSError:
            self._cannot_send = True
            return b""
        self.peer.passed_on(size)
        return data[size:]

    def _flush(self) -> None:
        while self._unsent:
            if rest := self._send(self._unsent.popleft()):
                self._unsent.appendleft(bytes(rest))
                break
        self.peer.passed_on(0)
        self._advance()

    def room(self) -> int:
        return 0 if self._unsent else CHUNK

    def write(self, data: Data) -> None:
        if self._socket and not self._unsent:
            data = self._send(data)
        if data and not self._is_closed:
            self._unsent.append(bytes(data))
        if data or self._cannot_send:
            self._advance()

    def write_eof(self) -> None:
        self._is_ending = True
        self._advance()

    def abort(self) -> None:
        """Closes with a reset if data is missing, so that a cut answer cannot pass for whole."""
        if self._socket and (self._unsent or not self._is_ending):
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self.close()

    def passed_on(self, size: int) -> None:
        self._advance()


def close_abandoned() -> None:
    """Ends the connections that a program has closed, and whose server has not noticed."""
    for connection in list(_half_closed):
        connection.fail_if_reset()
