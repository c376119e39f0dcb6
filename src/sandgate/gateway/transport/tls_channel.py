"""The server's end of TLS, over a stream of the tunnel."""

from __future__ import annotations

import ssl

from sandgate.base import logs
from sandgate.gateway.transport.tunnel import CHUNK, Channel, Stream

# More bytes than TLS adds to one chunk, counting the record that closes the connection.
_OVERHEAD = 1024


class TlsChannel(Channel):
    def __init__(self, stream: Stream, context: ssl.SSLContext, start: bytes) -> None:
        self._stream = stream
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._incoming.write(start)

    async def _fill(self) -> None:
        data = await self._stream.read()
        if data:
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                await self._stream.write(self._outgoing.read())
                await self._fill()
        await self._stream.write(self._outgoing.read())

    async def read(self, most: int = CHUNK) -> bytes:
        while True:
            try:
                return self._tls.read(most)
            except ssl.SSLWantReadError:
                await self._fill()
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):
                return b""

    async def room(self) -> int:
        return await self._stream.room(2 * _OVERHEAD) - _OVERHEAD

    def send(self, data: bytes) -> None:
        self._tls.write(data)
        self._stream.send(self._outgoing.read())

    def write_eof(self) -> None:
        # `unwrap` sends our close_notify, then raises because the client's has not arrived.
        with logs.ignoring(ssl.SSLError):
            self._tls.unwrap()
        if self._outgoing.pending:
            self._stream.send(self._outgoing.read())
        self._stream.write_eof()

    async def finish(self, stderr_tail: bytes = b"") -> None:
        await self.write(stderr_tail)
        self.write_eof()
        await self._stream.finish()
