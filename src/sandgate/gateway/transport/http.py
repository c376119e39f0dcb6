"""Reads HTTP requests from the sandbox and writes them out again. Most replies pass unparsed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from http import HTTPStatus

import h11

from sandgate.base.units import show_size
from sandgate.gateway.policy import connected_apps
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.link import Link, together
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Channel

MAX_HEAD = 64 * 1024
LENGTHS = {b"content-length", b"transfer-encoding"}
CREDENTIALS = {b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key"}
# These headers can make a server treat a request as one for another host, path or method.
REROUTING = {
    *(b"x-forwarded-host", b"forwarded", b"x-original-url", b"x-rewrite-url"),
    *(b"x-http-method-override", b"x-http-method", b"x-method-override"),
}
_HOP_HEADERS = {b"host", b"proxy-connection", b"proxy-authorization"}


def error_reply(refusal: Refusal, body: bytes = b"", kind: bytes = b"text/plain") -> bytes:
    """The reply for a refusal.

    The text is in the status line too, since many clients show only that line of a refused CONNECT.
    """
    text = "".join(char if " " <= char <= "~" else "?" for char in str(refusal)).encode()
    return whole_reply(body or text + b"\n", kind, b"%d %s" % (refusal.status, text))


class RequestReader:
    def __init__(self, stream: Channel, start: bytes = b"") -> None:
        self._stream, self.unread = stream, start
        self._parser = h11.Connection(h11.SERVER)

    async def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._stream.read(MAX_HEAD))
        except h11.RemoteProtocolError as error:
            raise Refusal(error.error_status_hint, "Sandgate cannot read this request") from None
        return event

    async def next(self, timeout: float | None = None) -> h11.Request | None:
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        if self.unread:
            self._parser.receive_data(self.unread)
        async with asyncio.timeout(timeout):
            request = await self._event()
        if not isinstance(request, h11.Request):
            return None
        if {name for name, _ in request.headers} >= LENGTHS:
            raise Refusal(400, "Sandgate refuses a request with two lengths")
        self.unread = self._parser.trailing_data[0]
        return request

    async def body_part(self) -> bytes:
        """The next piece of the request's body, or nothing once it has ended."""
        while self._parser.their_state is h11.SEND_BODY:
            event = await self._event()
            if isinstance(event, h11.Data) and event.data:
                return bytes(event.data)
        self.unread = self._parser.trailing_data[0]
        return b""

    async def invite_body(self) -> None:
        """Sends `100 Continue` if the client waits for it before sending the body.

        This is for a body that is read before the server is contacted. The caller must then drop
        the request's `Expect` header.
        """
        if self._parser.they_are_waiting_for_100_continue:
            await self._stream.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def body(self, most: int) -> bytes:
        await self.invite_body()
        parts, size = [], 0
        while part := await self.body_part():
            parts.append(part)
            size += len(part)
            if size > most:
                raise Refusal(413, f"Sandgate refuses a request of over {show_size(most)} here")
        return b"".join(parts)

    async def relay(
        self, request: h11.Request, head: bytes, link: Link, start: bytes = b""
    ) -> None:
        """Sends `head`, then the body as it arrives. `start` is the part of it already read."""
        chunked = has(request, b"transfer-encoding")
        await link.write(head)
        data = start or await self.body_part()
        while data:
            await link.write(chunk(data) if chunked else data)
            data = await self.body_part()
        if chunked:
            await link.write(chunk(b""))


class ReplyReader:
    """Parses a server's reply, where the gateway must read it. It reads one reply only."""

    def __init__(self, link: Link, method: bytes, start: bytes = b"") -> None:
        """`start` is the part of the reply that has already been read from the link."""
        self._link = link
        self._parser = h11.Connection(h11.CLIENT)
        self._parser.send(h11.Request(method=method, target="/", headers=[("Host", "-")]))
        if start:
            self._parser.receive_data(start)

    async def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                data = await self._link.read(MAX_HEAD)
                self._link.received += len(data)
                self._parser.receive_data(data)
        except h11.RemoteProtocolError:
            raise ConnectionResetError("the answer was cut short") from None
        return event

    async def head(self) -> h11.Response:
        while not isinstance(event := await self._event(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise ConnectionResetError("the answer was cut short")
        return event

    @property
    def has_ended_cleanly(self) -> bool:
        """Whether the whole reply is read, nothing follows it, and the server keeps the link open."""
        return self._parser.their_state is h11.DONE and self._parser.trailing_data == (b"", False)

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._event(), h11.Data):
            yield bytes(event.data)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


async def pass_on(
    channel: Channel, request: h11.Request, head: h11.Response, body: AsyncIterator[bytes]
) -> None:
    """Writes a parsed reply to the client, piece by piece.

    The original length header is dropped, since the gateway may have changed the body.
    """
    is_bodiless = request.method == b"HEAD" or head.status_code in (204, 304)
    chunked = request.http_version == b"1.1" and not is_bodiless
    lines = [b"HTTP/1.1 %d %s" % (head.status_code, head.reason), b"Connection: close"]
    lines += [b"Transfer-Encoding: chunked"] if chunked else []
    dropped = {b"connection", b"keep-alive", *LENGTHS}
    lines += [
        b"%s: %s" % pair for pair in head.headers.raw_items() if pair[0].lower() not in dropped
    ]
    await channel.write(b"\r\n".join([*lines, b"", b""]))
    async for data in body:
        await channel.write(chunk(data) if chunked and data else data)
    await channel.write(chunk(b"") if chunked else b"")


def whole_reply(body: bytes, kind: bytes, status: bytes = b"200 OK") -> bytes:
    headers = b"Content-Type: %s\r\nContent-Length: %d\r\nConnection: close" % (kind, len(body))
    return b"HTTP/1.1 %s\r\n%s\r\n\r\n%s" % (status, headers, body)


async def status_line(link: Link) -> tuple[int, bytes]:
    """Reads a reply's first line. Returns its status code, or 0 if it has none, and the line."""
    line = await link.read_until(b"\n", 1 << 14)
    link.received += len(line)
    code = line.partition(b" ")[2][:3]
    return int(code) if code.isdigit() else 0, line


async def relay_reply(link: Link, stream: Channel, code: int, line: bytes) -> None:
    """Passes a reply on unparsed, after its first `line` has been read.

    The client is told that the connection will close, so that it sends no further request on it.
    """
    await stream.write(line + (b"" if 100 <= code < 200 else b"Connection: close\r\n"))
    await link.copy_to(stream)


async def relay_upgrade(
    link: Link, stream: Channel, requests: RequestReader, request: h11.Request
) -> int:
    """Passes on the reply to an upgrade request that has been sent. Returns its status code.

    Whatever the client sends next is not inspected, so it is passed on only if the server has
    agreed to switch protocols.
    """
    code, line = await status_line(link)
    if code == HTTPStatus.SWITCHING_PROTOCOLS:
        await stream.write(line)
        await together(link.copy_to(stream), link.copy_from(stream, requests.unread))
    else:
        reply = ReplyReader(link, request.method, line)
        await pass_on(stream, request, await reply.head(), reply.body())
    return code


def is_websocket(request: h11.Request) -> bool:
    return value_of(request, b"upgrade").lower() == b"websocket"


def has(request: h11.Request, header: bytes) -> bool:
    return any(name == header for name, _ in request.headers)


def value_of(message: h11.Request | h11.Response, header: bytes) -> bytes:
    return b", ".join(value for name, value in message.headers if name == header)


def has_body(request: h11.Request) -> bool:
    return has(request, b"transfer-encoding") or bool(
        int(value_of(request, b"content-length") or 0)
    )


def only_reads(request: h11.Request) -> bool:
    is_plain = not has_body(request) and not has(request, b"upgrade")
    return request.method in (b"GET", b"HEAD") and is_plain


def head_for(
    request: h11.Request, target: bytes, host: bytes, extra: bytes, dropped: Collection[bytes] = ()
) -> bytes:
    """The request line and headers to send upstream, with `extra` and without `dropped`.

    The client's Host header is always replaced by `host`, so that it cannot name another site
    behind the same address.
    """
    kept = (
        b"%s: %s\r\n" % (name, value)
        for name, value in request.headers.raw_items()
        if name.lower() not in _HOP_HEADERS and name.lower() not in dropped
    )
    line = b"%s %s HTTP/%s\r\nHost: %s\r\n" % (request.method, target, request.http_version, host)
    return b"".join((line, *kept, extra, b"\r\n"))


def require_permitted(
    outbound: Outbound, connection: Connection, request: h11.Request, path: bytes
) -> None:
    """Raises Refusal if the request would write to a read-only host, or use a connected app."""
    host, target = connection.host, path.decode("latin-1")
    if connected_apps.is_app_path(host, target):
        raise outbound.refuse(connection, connected_apps.DENIAL)
    if outbound.is_only_for_copilot(connection) and not connected_apps.is_copilots_own(
        host, target
    ):
        raise outbound.refuse(connection, connected_apps.BEYOND_COPILOT)
    rule = outbound.read_only_rule(connection)
    is_query = request.method == b"POST" and not has(request, b"upgrade")
    if rule and not only_reads(request) and not (is_query and outbound.is_audit(connection, path)):
        raise outbound.refuse(connection, Deny(Reason.READ_ONLY, rule))
