"""The server's end of a yamux session. Its peer is the supervisor, which is trusted."""

import struct
import sys
from collections.abc import Callable

from relay.ends import Data, End, join

DATA, WINDOW, PING, GO_AWAY = range(4)
SYN, ACK, FIN, RST = 1, 2, 4, 8
HEADER = struct.Struct(">BBHII")
INITIAL_WINDOW = 256 * 1024
# A stream that has proved busy gets a larger window, so that the host need not stop and wait.
BUSY_WINDOW = 4 * 1024**2


class Stream(End):
    def __init__(self, session: "Session", number: int) -> None:
        self._session, self._number = session, number
        self._credit = self._window = INITIAL_WINDOW
        self._owed = 0
        self._unsent = b""
        self._is_ending = self._sent_fin = self._got_fin = False
        session.streams[number] = self
        join(self, End())

    def _send(self, kind: int, flags: int, length: int, body: bytes = b"") -> None:
        if self._number in self._session.streams:
            self._session.send(kind, flags, self._number, length, body)

    def _forget(self) -> None:
        self._session.streams.pop(self._number, None)

    def _flush(self) -> None:
        if body := self._unsent[: self._credit]:
            self._unsent = self._unsent[len(body) :]
            self._credit -= len(body)
            self._send(DATA, 0, len(body), body)
        if self._is_ending and not self._unsent and not self._sent_fin:
            self._sent_fin = True
            self._send(WINDOW, FIN, 0)
            if self._got_fin:
                self._forget()

    def room(self) -> int:
        return self._credit

    def write(self, data: Data) -> None:
        self._unsent += data
        self._flush()

    def write_eof(self) -> None:
        self._is_ending = True
        self._flush()

    def abort(self) -> None:
        self._send(WINDOW, RST, 0)
        self._forget()

    def passed_on(self, size: int) -> None:
        self._owed += size
        if self._owed >= self._window // 4:
            growth = min(self._owed, BUSY_WINDOW - self._window)
            self._send(WINDOW, 0, self._owed + growth)
            self._window += growth
            self._owed = 0

    def grant(self, size: int) -> None:
        self._credit += size
        self._flush()
        self.peer.passed_on(0)

    def end_frame(self, flags: int) -> None:
        if flags & RST:
            self._forget()
            self.peer.abort()
        elif flags & FIN:
            self._got_fin = True
            if self._sent_fin:
                self._forget()
            self.peer.write_eof()


class Session:
    def __init__(self, write: Callable[[bytes], None], accept: Callable[[Stream], None]) -> None:
        self._write, self._accept = write, accept
        self.streams: dict[int, Stream] = {}
        self._next_number = 2
        # The state of the frame that is arriving.
        self._header = b""
        self._flags = self._number = self._left = 0

    def send(self, kind: int, flags: int, number: int, length: int, body: bytes = b"") -> None:
        self._write(HEADER.pack(0, kind, flags, number, length) + body)

    def open(self, port: int) -> Stream:
        """Opens a stream to the supervisor. Its first two bytes are the port that was dialled."""
        stream = Stream(self, self._next_number)
        self.send(WINDOW, SYN, self._next_number, 0)
        self._next_number += 2
        stream.write(port.to_bytes(2))
        return stream

    def _begin_frame(self, header: bytes) -> None:
        _, kind, self._flags, self._number, length = HEADER.unpack(header)
        if kind == GO_AWAY:
            sys.exit()
        if self._flags & SYN and kind == PING:
            self.send(PING, ACK, 0, length)
        elif self._flags & SYN:
            self._accept(Stream(self, self._number))
            self.send(WINDOW, ACK, self._number, 0)
        if kind == DATA:
            self._left = length
        elif length and (stream := self.streams.get(self._number)):
            stream.grant(length)

    def receive(self, data: memoryview) -> None:
        """Takes bytes from the tunnel.

        A frame's body is passed on piece by piece, as it arrives.
        """
        while data:
            if self._left:
                piece, data = data[: self._left], data[self._left :]
                self._left -= len(piece)
                if stream := self.streams.get(self._number):
                    stream.peer.write(piece)
            else:
                missing = HEADER.size - len(self._header)
                self._header, data = self._header + data[:missing], data[missing:]
                if len(self._header) < HEADER.size:
                    return
                self._begin_frame(self._header)
                self._header = b""
            if not self._left and (stream := self.streams.get(self._number)):
                stream.end_frame(self._flags)
