"""Serves programs that use no proxy: their look-ups, and their connections to what they looked up.

`container/relay/names.py` is the other end. A look-up is judged by the name alone, and no name
server is asked. A stream starts with one line, `PURPOSE HOST PORT`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from sandgate.config.addresses import join_port, parse_host, parse_port
from sandgate.gateway.transport import http, proxy
from sandgate.gateway.transport.opened import Inspector
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

NAMES_PORT = 0  # What the relay gives as the stream's port. No listener can have it.
_MAX_LINE = 300
_TIMEOUT = 30


async def _first_line(stream: Stream) -> tuple[str, bytes]:
    """The line, and the bytes that were read after it."""
    data = b""
    async with asyncio.timeout(_TIMEOUT):
        while b"\n" not in data:
            if len(data) > _MAX_LINE or not (more := await stream.read()):
                raise ConnectionResetError
            data += more
    line, _, rest = data.partition(b"\n")
    return line.decode("latin-1"), rest


async def _allowed_ports(outbound: Outbound, host: str, port: int | None) -> list[int]:
    """The ports at which the relay should listen for the host. A refusal becomes a request.

    `port` is given if a program has tried that one. A name with no dot is refused without a word,
    since it mostly names a container that does not run here.
    """
    if not port and (outbound.allowed_ports(host) or "." not in host):
        return outbound.allowed_ports(host)
    try:
        await outbound.admit(Connection(host, port or proxy.TLS_PORT, "dns"))
    except Refusal:
        return []
    return [port] if port else outbound.allowed_ports(host)


async def _connect(opener: Inspector, stream: Stream, connection: Connection, start: bytes) -> None:
    try:
        await proxy.pipe(opener, connection, stream, b"", start)
    except Refusal as refusal:
        if connection.port != 80:  # Only a plain HTTP client could read the reason.
            raise ConnectionResetError from None
        await stream.finish(http.error_reply(refusal))


async def serve(opener: Inspector, warn: Callable[[str], None], stream: Stream) -> None:
    line, rest = await _first_line(stream)
    try:
        purpose, name, number = line.split(" ")
        host, port = parse_host(name), None if number == "0" else parse_port(number)
    except ValueError:
        return await stream.finish()
    if purpose == "connect" and port:
        return await _connect(opener, stream, Connection(host, port, "direct"), rest)
    if purpose == "busy" and port in opener.outbound.allowed_ports(host):
        warn(
            f"a server in the sandbox has port {port} on every address, so only a program that uses"
            f" the proxy can reach {join_port(host, port)}; have the server listen on 127.0.0.1"
        )
    ports = await _allowed_ports(opener.outbound, host, port) if purpose == "look-up" else []
    return await stream.finish(f"{' '.join(map(str, ports))}\n".encode())
