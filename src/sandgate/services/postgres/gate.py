"""The gate through which a sandbox reaches its own task databases, and no others."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from sandgate.base.errors import SandgateError
from sandgate.config.addresses import DATABASE_PORT
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal, resolve
from sandgate.gateway.transport.tunnel import Stream
from sandgate.services.postgres import wire

if TYPE_CHECKING:
    from sandgate.services.postgres.tasks import Tasks


async def _start_message(stream: Stream) -> bytes:
    for _ in range(3):
        size = int.from_bytes(await stream.read_exactly(4))
        if not 8 <= size <= wire.MAX_START:
            break
        body = await stream.read_exactly(size - 4)
        if int.from_bytes(body[:4]) not in (wire.SSL_REQUEST, wire.GSS_REQUEST):
            return body
        await stream.write(b"N")  # Encryption would hide the message that the gate must read.
    raise ValueError("the start-up message is malformed")


async def _dial(location: Mapping[str, str]) -> Link:
    host, port = location.get("hostaddr") or location["host"], int(location["port"])
    if host.startswith("/"):
        return await Link.connect(f"{host}/.s.PGSQL.{port}", 0)
    *others, last = await resolve(host)
    for address in others:
        with suppress(OSError):
            return await Link.connect(str(address), port)
    return await Link.connect(str(last), port)


async def _secure(link: Link, location: Mapping[str, str]) -> None:
    """As libpq would, for the admin URL's sslmode."""
    mode, root = location.get("sslmode", "prefer"), location.get("sslrootcert", "system")
    if mode in ("disable", "allow") or location["host"].startswith("/"):
        return
    await link.write(wire.packet(wire.SSL_REQUEST.to_bytes(4)))
    if await link.read_exactly(1) != b"S":
        if mode != "prefer":
            raise OSError("the server does not offer TLS")
        return
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    if root != "system" and mode != "prefer":
        context.load_verify_locations(root)
    elif mode.startswith("verify"):
        context = tls_context(())
    else:
        context.verify_mode = ssl.CERT_NONE
    await link.start_tls(context, location["host"])


def _check_login(body: bytes, tasks: Tasks) -> None:
    """Local servers often trust loopback, so the server's own checks are not relied on."""
    if int.from_bytes(body[:4]) == wire.CANCEL_REQUEST:
        return  # It carries the key of its own session, and can do nothing else.
    own = [database.name for database in tasks.listed()]
    objection = wire.objection(wire.parse_start(body), own)
    if objection:
        raise ValueError(objection)


async def serve(outbound: Outbound, current_tasks: Callable[[], Tasks], stream: Stream) -> None:
    connection = Connection(
        "task-databases", DATABASE_PORT, "database", named_by="own task database"
    )
    try:
        async with asyncio.timeout(30):
            body = await _start_message(stream)
        tasks = await asyncio.to_thread(current_tasks)
        _check_login(body, tasks)
    except (ValueError, SandgateError) as error:
        outbound.refuse(connection, Deny(Reason.DATABASE, str(error)))
        await stream.finish(wire.error(str(error)))
        return
    location = tasks.server.location

    async def greet(link: Link) -> None:
        await _secure(link, location)
        await link.write(wire.packet(body))
        kind = await link.read(1)
        if kind:
            size = min(int.from_bytes(await link.read_exactly(4)), 1 << 16)
            answer = await link.read_exactly(size - 4)
            await stream.write(wire.without_channel_binding(kind, answer))

    try:
        async with outbound.open(connection, greet, lambda: _dial(location)) as link:
            await link.splice(stream)
    except Refusal as refusal:
        unreachable = "the database server cannot be reached; ask the user"
        await stream.finish(wire.error(unreachable if refusal.status == 502 else str(refusal)))
