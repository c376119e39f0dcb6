"""A socket on the host, and the copying of data between it and a stream of the tunnel.

A link reads from its socket only as much as the stream can take at that moment. What a slow client
has not yet read therefore waits in the kernel and at the server, not in this process.
"""

from __future__ import annotations

import asyncio
import functools
import socket
import ssl
from collections.abc import Callable, Coroutine
from typing import Any

import certifi

from sandgate.base import logs, system
from sandgate.gateway.transport.tunnel import Channel

_BLOCKED = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CONNECT_TIMEOUT = 10


@functools.cache
def tls_context(extra_certificates: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not context.get_ca_certs():  # Some builds of Python, on macOS above all, ship with none.
        context.load_verify_locations(certifi.where())
    # Python 3.13 turns strict checking on. Many company CAs fail it, yet work in every other tool.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for file in extra_certificates:
        context.load_verify_locations(file)
    return context


class Link:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            system.keep_alive(sock)
        self._socket, self._loop = sock, asyncio.get_running_loop()
        self.sent = self.received = 0
        self.before_send: Callable[[int], None] = lambda size: None

    @classmethod
    async def connect(cls, address: str, port: int) -> Link:
        """Connects to an IP address, or to the path of a unix socket. No name is looked up."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        unix = address.startswith("/")
        link = cls(socket.socket(socket.AF_UNIX if unix else family))
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                await link._loop.sock_connect(link._socket, address if unix else (address, port))
        except BaseException:
            link.close()
            raise
        return link

    async def _wait(self, *, writing: bool) -> None:
        loop, ready, number = self._loop, asyncio.Event(), self._socket.fileno()
        (loop.add_writer if writing else loop.add_reader)(number, ready.set)
        try:
            await ready.wait()
        finally:
            if self._socket.fileno() == number:
                (loop.remove_writer if writing else loop.remove_reader)(number)

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        wrapped = self._socket = context.wrap_socket(
            self._socket, server_hostname=host, do_handshake_on_connect=False
        )
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            while True:
                try:
                    return wrapped.do_handshake()
                except _BLOCKED as blocked:
                    await self._wait(writing=isinstance(blocked, ssl.SSLWantWriteError))

    async def read(self, most: int) -> bytes:
        while True:
            try:
                return self._socket.recv(most)
            except _BLOCKED:
                await self._wait(writing=False)

    def is_quiet(self) -> bool:
        """Whether the server has neither closed the connection nor sent anything unasked."""
        try:
            self._socket.recv(1)
        except _BLOCKED:
            return True
        except OSError:
            pass
        return False

    async def read_until(self, end: bytes, most: int) -> bytes:
        """Reads up to and including `end`, a byte at a time, so that nothing after it is taken."""
        data = bytearray()
        while not data.endswith(end):
            if len(data) >= most or not (byte := await self.read(1)):
                raise ConnectionResetError("the answer was cut short")
            data += byte
        return bytes(data)

    async def read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := await self.read(min(size - len(data), 1 << 20))):
                raise ConnectionResetError("the answer was cut short")
            data += chunk
        return bytes(data)

    async def write(self, data: bytes) -> None:
        self.before_send(len(data))
        view = memoryview(data)
        while view:
            try:
                size = self._socket.send(view)
            except _BLOCKED:
                await self._wait(writing=True)
            else:
                self.sent += size
                view = view[size:]

    def write_eof(self) -> None:
        # Shutting down a TLS socket would end TLS in both directions.
        if not isinstance(self._socket, ssl.SSLSocket):
            with logs.ignoring(OSError):
                self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if (number := self._socket.fileno()) >= 0:
            self._loop.remove_reader(number)
            self._loop.remove_writer(number)
            self._socket.close()

    def _receive(self, most: int) -> bytes:
        """Reads up to `most` bytes without waiting. With TLS, each `recv` gives only one record."""
        pieces = [self._socket.recv(most)]
        with logs.ignoring(*_BLOCKED):
            while isinstance(self._socket, ssl.SSLSocket) and pieces[-1] and most > len(pieces[-1]):
                most -= len(pieces[-1])
                pieces.append(self._socket.recv(most))
        return b"".join(pieces)

    async def copy_to(self, stream: Channel) -> None:
        while True:
            room = await stream.room()
            try:
                data = self._receive(room)
            except _BLOCKED:
                await self._wait(writing=False)
                continue
            if not data:
                return stream.write_eof()
            self.received += len(data)
            stream.send(data)
            filled = len(data) == room
            del data  # Otherwise each idle connection would keep its last chunk in memory.
            if filled:  # Let other tasks run, so that a fast server does not starve them.
                await asyncio.sleep(0)

    async def copy_from(self, stream: Channel, start: bytes = b"") -> None:
        data = start or await stream.read()
        while data:
            await self.write(data)
            data = await stream.read()
        self.write_eof()

    async def splice(self, stream: Channel) -> None:
        await together(self.copy_to(stream), self.copy_from(stream))


async def together(*steps: Coroutine[Any, Any, None]) -> None:
    """Runs the steps concurrently until all have ended. If one fails, the rest are cancelled."""
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
