"""The gateway through which a sandbox reaches its own task databases, and no others."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config.addresses import DATABASE_PORT
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal, resolve
from sandgate.gateway.transport.tunnel import Stream

if TYPE_CHECKING:
    from sandgate.services.postgres.tasks import TaskDatabases


SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST = 80877103, 80877104, 80877102
MAX_START = 10_000


def packet(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def parse_start(body: bytes) -> dict[str, str]:
    """The parameters of a client's start-up message.

    The parsing is strict, so that the server cannot read the same bytes in another way than the
    gateway did.
    """
    words = body[4:].split(b"\0")
    if body[:2] != b"\0\3" or words[-2:] != [b"", b""] or len(words) % 2:
        raise ValueError("the start-up message is malformed")
    names, values = words[:-2:2], words[1:-2:2]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("the start-up message repeats a parameter")
    return {n.decode("latin-1"): v.decode("latin-1") for n, v in zip(names, values, strict=True)}


def objection(parameters: dict[str, str], own: Collection[str]) -> str:
    user = parameters.get("user", "")
    if "replication" in parameters:
        return "replication connections are not allowed"
    if user not in own or (parameters.get("database") or user) != user:
        return "only this workspace's own task databases can be reached, each as its own role"
    return ""


def _error_message(text: str) -> bytes:
    return b"E" + packet(b"SFATAL\0VFATAL\0C28000\0MSandgate: " + text.encode() + b"\0\0")


def without_channel_binding(kind: bytes, body: bytes) -> bytes:
    """A message from the server, without any offer of SCRAM's channel binding.

    The client's connection to the gateway has no TLS, and a client without TLS gives up if the
    server offers to bind the login to TLS.
    """
    if kind == b"R" and body[:4] == (10).to_bytes(4):
        body = body.replace(b"SCRAM-SHA-256-PLUS\0", b"")
    return kind + packet(body)


async def _start_message(stream: Stream) -> bytes:
    for _ in range(3):
        size = int.from_bytes(await stream.read_exactly(4))
        if not 8 <= size <= MAX_START:
            break
        body = await stream.read_exactly(size - 4)
        if int.from_bytes(body[:4]) not in (SSL_REQUEST, GSS_REQUEST):
            return body
        await stream.write(b"N")  # Encryption would hide the message that the gateway must read.
    raise ValueError("the start-up message is malformed")


async def _dial(location: Mapping[str, str]) -> Link:
    host, port = location.get("hostaddr") or location["host"], int(location["port"])
    if host.startswith("/"):
        return await Link.connect(f"{host}/.s.PGSQL.{port}", 0)
    *others, last = await resolve(host)
    for address in others:
        with logs.ignoring(OSError):
            return await Link.connect(str(address), port)
    return await Link.connect(str(last), port)


async def _start_tls(link: Link, location: Mapping[str, str]) -> None:
    """Starts TLS with the server, as libpq would for the admin URL's sslmode."""
    mode, root = location.get("sslmode", "prefer"), location.get("sslrootcert", "system")
    if mode in ("disable", "allow") or location["host"].startswith("/"):
        return
    await link.write(packet(SSL_REQUEST.to_bytes(4)))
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


def _check_login(body: bytes, tasks: TaskDatabases) -> None:
    """Raises ValueError unless the client asks for one of this workspace's own databases.

    Local servers often trust every connection from loopback, so the server's own checks are not
    relied on.
    """
    if int.from_bytes(body[:4]) == CANCEL_REQUEST:
        return  # A cancel request holds its session's secret key, and can only cancel a query.
    own = [database.name for database in tasks.listed()]
    if reason := objection(parse_start(body), own):
        raise ValueError(reason)


async def serve(
    outbound: Outbound, current_tasks: Callable[[], TaskDatabases], stream: Stream
) -> None:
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
        await stream.finish(_error_message(str(error)))
        return
    location = tasks.server.location

    async def greet(link: Link) -> None:
        await _start_tls(link, location)
        await link.write(packet(body))
        kind = await link.read(1)
        if kind:
            size = min(int.from_bytes(await link.read_exactly(4)), 1 << 16)
            answer = await link.read_exactly(size - 4)
            await stream.write(without_channel_binding(kind, answer))

    try:
        async with outbound.open(connection, greet, lambda: _dial(location)) as link:
            await link.splice(stream)
    except Refusal as refusal:
        unreachable = "the database server cannot be reached; ask the user"
        await stream.finish(_error_message(unreachable if refusal.status == 502 else str(refusal)))
