"""The supervisor's end of the tunnel, which carries many streams with the yamux protocol.

The supervisor is the yamux client. The peer is inside the sandbox, so nothing from it is trusted.
"""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Protocol

from msgspec import Struct

from sandgate.base import logs

DATA, WINDOW, PING, GO_AWAY = range(4)
SYN, ACK, FIN, RST = 1, 2, 4, 8
HEADER = struct.Struct(">BBHII")
INITIAL_WINDOW = 256 * 1024
MAX_STREAMS = 1024 + 256  # `router.py` divides these between the broker and all else.
CHUNK = 256 * 1024
_HIGH_WATER = 1024**2
_MAX_BACKLOG = 16 * 1024**2
Handler = Callable[["Stream"], Coroutine[Any, Any, None]]


class Malformed(Exception):
    pass


class Frame(Struct, frozen=True):
    kind: int
    flags: int
    stream: int
    length: int
    body: bytes = b""


class FrameParser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER.size:
            version, kind, flags, stream, length = HEADER.unpack_from(buffer)
            if version or kind > GO_AWAY or flags > 15 or (stream == 0) != (kind >= PING):
                raise Malformed(f"a frame with the header {bytes(buffer[: HEADER.size]).hex()}")
            if kind == DATA and length > INITIAL_WINDOW:
                raise Malformed(f"a frame of {length} bytes")
            end = HEADER.size + (length if kind == DATA else 0)
            if len(buffer) < end:
                return
            body = bytes(buffer[HEADER.size : end])
            del buffer[:end]
            yield Frame(kind, flags, stream, length, body)


class _Signal:
    """Wakes every task that is waiting. Each must then check its own condition again."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    async def wait(self) -> None:
        self._event.clear()
        await self._event.wait()

    def wake(self) -> None:
        self._event.set()


class Channel(Protocol):
    """The sandbox's end of one connection: a stream, or the TLS that runs over one."""

    async def read(self, most: int = CHUNK) -> bytes: ...

    async def room(self) -> int: ...

    def send(self, data: bytes) -> None: ...

    def write_eof(self) -> None: ...

    async def write(self, data: bytes) -> None:
        while data:
            size = await self.room()
            self.send(data[:size])
            data = data[size:]

    async def finish(self, stderr_tail: bytes = b"") -> None:
        """Sends `stderr_tail`, then waits for the peer to close its side.

        Closing at once would reset the stream, and the peer might lose the answer unread.
        """
        await self.write(stderr_tail)
        self.write_eof()
        while await self.read():
            pass


class Stream(Channel):
    """Holds at most one window of unread data, so a slow reader stalls only its own stream."""

    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self._tunnel, self.number = tunnel, number
        self._unread = bytearray()
        self._send_window = self._receive_window = INITIAL_WINDOW
        self._unacknowledged = 0
        self._arrived, self._granted = _Signal(), _Signal()
        self._got_fin = self._sent_fin = self._broken = False
        self.task: asyncio.Task[Any] | None = None  # Cancelled when the peer resets.

    def receive(self, frame: Frame) -> None:
        if frame.kind == WINDOW:
            self._send_window = min(self._send_window + frame.length, 1 << 32)
            self._granted.wake()
        elif frame.length > self._receive_window or (self._got_fin and frame.length):
            raise Malformed("more data on a stream than it may carry")
        else:
            self._receive_window -= frame.length
            self._unread += frame.body
        if frame.flags & RST:
            self.broke()
        elif frame.flags & FIN:
            self._got_fin = True
        if frame.body or frame.flags & FIN:
            self._arrived.wake()

    @property
    def has_peer_ended(self) -> bool:
        """Whether the peer sends no more. It may still be waiting for an answer."""
        return self._got_fin

    def broke(self) -> None:
        self._broken = True
        self._arrived.wake()
        self._granted.wake()
        if self.task:
            self.task.cancel()

    async def read(self, most: int = CHUNK) -> bytes:
        while not self._unread and not self._got_fin:
            if self._broken:
                raise ConnectionResetError
            await self._arrived.wait()
        data = bytes(self._unread[:most])
        del self._unread[:most]
        self._unacknowledged += len(data)
        if self._unacknowledged >= INITIAL_WINDOW // 2:
            self._tunnel.send(WINDOW, 0, self.number, self._unacknowledged)
            self._receive_window += self._unacknowledged
            self._unacknowledged = 0
        return data

    def expect(self, size: int) -> None:
        """Lets the peer send `size` more bytes without a pause. The caller has room for them."""
        if size > INITIAL_WINDOW:
            self._tunnel.send(WINDOW, 0, self.number, size)
            self._receive_window += size
            self._unacknowledged -= size

    async def read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := await self.read(size - len(data))):
                raise ConnectionResetError
            data += chunk
        return bytes(data)

    async def room(self, least: int = 1) -> int:
        """Wait until `send` can take something, and return how much."""
        while not self._broken and (self._tunnel.congested or self._send_window < least):
            await (self._granted if self._send_window < least else self._tunnel.drained).wait()
        if self._broken:
            raise ConnectionResetError
        return min(self._send_window, CHUNK)

    def send(self, data: bytes) -> None:
        self._send_window -= len(data)
        self._tunnel.send(DATA, 0, self.number, len(data), data)

    def write_eof(self) -> None:
        if not self._sent_fin and not self._broken:
            self._sent_fin = True
            self._tunnel.send(WINDOW, FIN, self.number, 0)

    def close(self) -> None:
        if self._tunnel.streams.pop(self.number, None):
            if not self._broken and not (self._sent_fin and self._got_fin):
                self._tunnel.send(WINDOW, RST, self.number, 0)
            self.task = None
            self.broke()


class Tunnel(asyncio.Protocol):
    def __init__(self, handler: Handler) -> None:
        self._handler, self._parser = handler, FrameParser()
        self._next, self._last_accepted = 1, 0
        self._serving: set[asyncio.Task[None]] = set()
        self._transport: asyncio.Transport | None = None
        self.streams: dict[int, Stream] = {}
        self.congested, self.drained = False, _Signal()
        self.heard = True
        # Resolves to the reason why the tunnel closed, which is empty for an ordinary end.
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(_HIGH_WATER)

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self.drained.wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("")

    def data_received(self, data: bytes) -> None:
        self.heard = True
        try:
            for frame in self._parser.feed(data):
                self._dispatch(frame)
        except Malformed as error:
            self.close(f"the sandbox broke the tunnel's protocol with {error}")

    def _dispatch(self, frame: Frame) -> None:
        if self.closed.done():
            return
        if frame.kind == GO_AWAY:
            self.close("")
        elif frame.kind == PING and frame.flags & SYN:
            self.send(PING, ACK, 0, frame.length)
        elif frame.kind != PING and frame.flags & SYN:
            self._accept(frame.stream)
        if stream := self.streams.get(frame.stream):
            stream.receive(frame)

    def _accept(self, number: int) -> None:
        if number % 2 or number <= self._last_accepted:
            raise Malformed(f"the stream number {number}")
        self._last_accepted = number
        if len(self._serving) >= MAX_STREAMS:
            self.send(WINDOW, RST, number, 0)
            return
        stream = self.streams[number] = Stream(self, number)
        self.send(WINDOW, ACK, number, 0)
        task = stream.task = asyncio.create_task(self._serve(stream))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: stream.close())

    async def _serve(self, stream: Stream) -> None:
        with logs.ignoring(OSError):
            await self._handler(stream)

    def send(self, kind: int, flags: int, number: int, length: int, body: bytes = b"") -> None:
        if not self._transport or self._transport.is_closing():
            return
        self._transport.writelines((HEADER.pack(0, kind, flags, number, length), body))
        if self.congested and self._transport.get_write_buffer_size() > _MAX_BACKLOG:
            self.close("the sandbox stopped reading the tunnel")

    def open(self) -> Stream:
        if self.closed.done():
            raise ConnectionResetError
        stream = self.streams[self._next] = Stream(self, self._next)
        self._next += 2
        self.send(WINDOW, SYN, stream.number, 0)
        return stream

    def close(self, reason: str) -> None:
        if self.closed.done():
            return
        self.closed.set_result(reason)
        for stream in list(self.streams.values()):
            stream.broke()
        self.drained.wake()
        if self._transport:
            self._transport.abort()

    async def wait_idle(self) -> None:
        """After `close`, waits until every stream's handler has ended and logged its connection."""
        await asyncio.gather(*self._serving, return_exceptions=True)
