"""One port that speaks HTTP, CONNECT and SOCKS5, all under the same policy."""

from __future__ import annotations

import asyncio
import ipaddress
import re

import h11
from msgspec import Struct

from sandgate.config.addresses import join_port, parse_host, split_port
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, tls_hello
from sandgate.gateway.transport.link import Link, together
from sandgate.gateway.transport.opened import Inspector
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

TLS_PORT = 443
_TIMEOUT = 120
_URL = re.compile(rb"(http|ws)://([^/?#@\\]+)([/?][^#]*)?", re.IGNORECASE)


class Target(Struct, frozen=True):
    host: str
    port: int
    path: bytes = b""


def parse_target(method: bytes, target: bytes) -> Target:
    try:
        if method == b"CONNECT":
            host, port = split_port(target.decode("ascii"))
            if port:
                return Target(parse_host(host), port)
        elif match := _URL.fullmatch(target):
            host, port = split_port(match[2].decode("ascii"))
            return Target(parse_host(host), port or 80, b"/" + (match[3] or b"").removeprefix(b"/"))
    except ValueError:
        pass
    raise Refusal(400, "Sandgate's proxy needs CONNECT HOST:PORT, or a whole http:// URL")


async def _check_server_name(
    outbound: Outbound, connection: Connection, stream: Stream, data: bytes
) -> bytes:
    """Raises Refusal if the client's TLS greeting names another host than the allowed one.

    One address can serve many sites, and the greeting chooses between them. Returns the bytes that
    were read, which the caller must pass on.
    """
    data = data or await stream.read()
    names: list[str] = []
    while data[:1] == bytes([tls_hello.HANDSHAKE]):
        try:
            names = tls_hello.server_names(data)
            break
        except tls_hello.Incomplete:
            if not (more := await stream.read()):
                raise ConnectionResetError from None
            data += more
        except ValueError:
            names = ["unreadable"]
            break
    others = [name for name in names if name != connection.host]
    if others:
        text = f"its TLS server name is {others[0][:253]}"
        raise outbound.refuse(connection, Deny(Reason.OTHER_SERVER_NAME, text))
    return data


async def pipe(
    opener: Inspector, connection: Connection, stream: Stream, accepted: bytes, start: bytes
) -> None:
    """Connects the stream to its host, and sends the client `accepted`. Raises Refusal."""
    outbound = opener.outbound

    async def send_upstream(link: Link) -> None:
        checked = connection.port == TLS_PORT
        data = await _check_server_name(outbound, connection, stream, start) if checked else start
        await link.copy_from(stream, data)

    await outbound.admit(connection)
    if opener.opens(connection):
        await stream.write(accepted)
        await opener.serve(stream, connection, start)
        return
    connection.is_raw = True
    async with outbound.open(connection) as link:
        await stream.write(accepted)
        try:
            await together(link.copy_to(stream), send_upstream(link))
        except Refusal:  # The client has been told that it is connected, so no error can be sent.
            raise ConnectionResetError from None


async def _socks(opener: Inspector, stream: Stream) -> None:
    def reply(code: int) -> bytes:
        return bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0])

    async with asyncio.timeout(_TIMEOUT):
        if 0 not in await stream.read_exactly((await stream.read_exactly(1))[0]):
            return await stream.finish(b"\x05\xff")
        await stream.write(b"\x05\x00")
        _, command, _, kind = await stream.read_exactly(4)
        size = {1: 4, 4: 16}.get(kind) or (await stream.read_exactly(1))[0]
        raw, port = await stream.read_exactly(size), int.from_bytes(await stream.read_exactly(2))
    if command != 1 or kind not in (1, 3, 4):
        return await stream.finish(reply(7))
    try:
        host = parse_host(raw.decode("ascii") if kind == 3 else str(ipaddress.ip_address(raw)))
        return await pipe(opener, Connection(host, port, "socks"), stream, reply(0), b"")
    except ValueError:
        return await stream.finish(reply(1))
    except Refusal as refusal:
        return await stream.finish(reply(2 if refusal.status == 403 else 5))


def _head(connection: Connection, request: h11.Request, path: bytes, *, is_guarded: bool) -> bytes:
    """The head to send upstream for a plain HTTP request.

    Any upgrade except to a websocket is dropped, since requests after it could not be checked.
    """
    authority = join_port(
        connection.host, None if connection.port == 80 else connection.port
    ).encode()
    start, extra = (
        (b"http://" + authority, connection.parent.header) if connection.parent else (b"", b"")
    )
    declined = http.has(request, b"upgrade") and not http.is_websocket(request)
    dropped = (b"upgrade", b"http2-settings", b"connection") if declined else ()
    rerouting = http.REROUTING if is_guarded else ()
    return http.head_for(request, start + path, authority, extra, {*dropped, *rerouting})


async def _websocket(
    outbound: Outbound, stream: Stream, requests: http.RequestReader, request: h11.Request
) -> None:
    target = parse_target(request.method, request.target)
    connection, path = Connection(target.host, target.port, "http", plain_http=True), target.path
    await outbound.admit(connection)
    http.require_permitted(outbound, connection, request, path)
    connection.is_raw = True
    async with outbound.open(connection) as link:
        head = _head(connection, request, path, is_guarded=outbound.is_guarded(connection))
        await requests.relay(request, head, link)
        await http.relay_upgrade(link, stream, requests, request)
    await stream.finish()


async def _plain(
    outbound: Outbound, stream: Stream, requests: http.RequestReader, first: h11.Request
) -> h11.Request | None:
    """Serve requests until one needs another connection, and return that one."""
    if http.is_websocket(first):
        await _websocket(outbound, stream, requests, first)
        return None
    origin = parse_target(first.method, first.target)
    connection = Connection(origin.host, origin.port, "http", plain_http=True)

    async def send_upstream(link: Link) -> h11.Request | None:
        request: h11.Request | None = first
        while request:
            target = parse_target(request.method, request.target)
            is_elsewhere = (target.host, target.port) != (origin.host, origin.port)
            if is_elsewhere or not target.path or http.is_websocket(request):
                return request
            http.require_permitted(outbound, connection, request, target.path)
            head = _head(
                connection, request, target.path, is_guarded=outbound.is_guarded(connection)
            )
            await requests.relay(request, head, link)
            request = await requests.next()
        link.write_eof()
        return None

    await outbound.admit(connection)
    http.require_permitted(outbound, connection, first, origin.path)
    async with outbound.open(connection) as link:
        sending = asyncio.create_task(send_upstream(link))
        receiving = asyncio.create_task(link.copy_to(stream))
        try:
            await asyncio.wait((sending, receiving), return_when=asyncio.FIRST_COMPLETED)
            if sending.done() and not isinstance(sending.exception(), OSError) and sending.result():
                return sending.result()
            await receiving
        finally:
            sending.cancel()
            receiving.cancel()
    await asyncio.wait([sending])
    await stream.finish()
    return None


async def serve(opener: Inspector, stream: Stream) -> None:
    async with asyncio.timeout(_TIMEOUT):
        start = await stream.read_exactly(1)
    if start == b"\x05":
        return await _socks(opener, stream)
    requests = http.RequestReader(stream, start)
    try:
        request = await requests.next(_TIMEOUT)
        while request and request.method != b"CONNECT":
            request = await _plain(opener.outbound, stream, requests, request)
        if request:
            target = parse_target(request.method, request.target)
            accepted = b"HTTP/1.1 200 Connection established\r\n\r\n"
            await pipe(
                opener,
                Connection(target.host, target.port, "connect"),
                stream,
                accepted,
                requests.unread,
            )
    except Refusal as refusal:
        await stream.finish(http.error_reply(refusal))
    return None
