"""Reads HTTP requests from the sandbox and writes them out again. Replies pass unparsed."""

from __future__ import annotations

import asyncio
from collections.abc import Collection

import h11

from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.outbound import Refusal
from sandgate.gateway.transport.tunnel import Stream

MAX_HEAD = 64 * 1024
_HOP = {b"host", b"proxy-connection", b"proxy-authorization"}


def error_reply(refusal: Refusal, body: bytes = b"", kind: bytes = b"text/plain") -> bytes:
    """Many clients show only the status line of a refused CONNECT, so the text is there too."""
    text = "".join(char if " " <= char <= "~" else "?" for char in str(refusal)).encode()
    body = body or text + b"\n"
    headers = b"Content-Type: %s\r\nContent-Length: %d\r\nConnection: close" % (kind, len(body))
    return b"HTTP/1.1 %d %s\r\n%s\r\n\r\n%s" % (refusal.status, text, headers, body)


class Requests:
    def __init__(self, stream: Stream, start: bytes = b"") -> None:
        self._stream, self.unread = stream, start
        self._parser = h11.Connection(h11.SERVER)

    async def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._stream.read(MAX_HEAD))
        except h11.RemoteProtocolError as error:
            raise Refusal(error.error_status_hint, "Sandgate cannot read this request") from None
        return event

    async def next(self, patience: float | None = None) -> h11.Request | None:
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        if self.unread:
            self._parser.receive_data(self.unread)
        async with asyncio.timeout(patience):
            request = await self._event()
        if not isinstance(request, h11.Request):
            return None
        if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
            raise Refusal(400, "Sandgate refuses a request with two lengths")
        self.unread = self._parser.trailing_data[0]
        return request

    async def relay(self, request: h11.Request, head: bytes, link: Link) -> None:
        """Send `head`, then the request's body as it comes."""
        chunked = has(request, b"transfer-encoding")
        await link.write(head)
        while isinstance(event := await self._event(), h11.Data):
            data = bytes(event.data)
            await link.write(b"%x\r\n%s\r\n" % (len(data), data) if chunked else data)
        if chunked:
            await link.write(b"0\r\n\r\n")
        self.unread = self._parser.trailing_data[0]


async def relay_status(link: Link, stream: Stream) -> bytes:
    """Pass on the first line of a connection's only reply, and return its status code.

    The client is told that the connection will close, lest it send its next request there.
    """
    line = await link.read_until(b"\n", 1 << 14)
    link.received += len(line)
    code = line.partition(b" ")[2][:3]
    await stream.write(line + (b"" if code.startswith(b"1") else b"Connection: close\r\n"))
    return code


def has(request: h11.Request, header: bytes) -> bool:
    return any(name == header for name, _ in request.headers)


def head_for(
    request: h11.Request, target: bytes, host: bytes, extra: bytes, dropped: Collection[bytes] = ()
) -> bytes:
    """The Host header is always ours, so it cannot name another site behind the same address."""
    kept = (
        b"%s: %s\r\n" % (name, value)
        for name, value in request.headers.raw_items()
        if name.lower() not in _HOP and name.lower() not in dropped
    )
    line = b"%s %s HTTP/%s\r\nHost: %s\r\n" % (request.method, target, request.http_version, host)
    return b"".join((line, *kept, extra, b"\r\n"))
