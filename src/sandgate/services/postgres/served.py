"""What a supervisor serves for task databases: the wire gate, the MCP tools, and expiry."""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from sandgate.config.addresses import DATABASE_PORT
from sandgate.config.schema import Settings
from sandgate.errors import SandgateError
from sandgate.gateway.transport import outbound
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.outbound import Connection, Outbound
from sandgate.gateway.transport.tunnel import Stream
from sandgate.services.postgres import registry, wire
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.services.postgres.tasks import Tasks

_MCP_SOCKET = "mcp.sock"  # In the supervisor's folder, which is host-only.
_MCP_CONNECTIONS = 16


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
    *others, last = await outbound.resolve(host)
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


class Served:
    def __init__(
        self,
        ws: Workspace,
        settings: Callable[[], Settings],
        out: Outbound,
        notify: Callable[[str], None],
    ) -> None:
        self._ws, self._settings, self._outbound, self._notify = ws, settings, out, notify
        self._tasks: Tasks | None = None
        self._mcp: asyncio.Task[None] | None = None
        self._loading = asyncio.Lock()
        self._slots = asyncio.Semaphore(_MCP_CONNECTIONS)
        self._next_sweep = 0.0

    def tasks(self) -> Tasks:
        from sandgate.services.postgres.tasks import Tasks

        if not self._tasks or self._tasks.options != self._settings().databases:
            self._tasks = Tasks(self._ws, self._settings())
        return self._tasks

    async def gate(self, stream: Stream) -> None:
        """Local servers often trust loopback, so the server's own checks are not relied on."""
        found, log = Connection("task-databases", DATABASE_PORT, "database"), self._outbound.log
        try:
            async with asyncio.timeout(30):
                body = await _start_message(stream)
            tasks = await asyncio.to_thread(self.tasks)
            # A cancel request carries the key of its own session, and can do nothing else.
            if int.from_bytes(body[:4]) != wire.CANCEL_REQUEST:
                own = [database.name for database in tasks.listed()]
                if objection := wire.objection(wire.parse_start(body), own):
                    raise ValueError(objection)
        except (ValueError, SandgateError) as error:
            log(found, "denied", str(error))
            return await stream.finish(wire.error(str(error)))
        try:
            found.link = link = await _dial(tasks.server.location)
            await _secure(link, tasks.server.location)
            await link.write(wire.packet(body))
            if kind := await link.read(1):
                size = min(int.from_bytes(await link.read_exactly(4)), 1 << 16)
                await stream.write(
                    wire.without_channel_binding(kind, await link.read_exactly(size - 4))
                )
        except OSError as error:
            log(found, "failed", str(error.strerror or error))
            await stream.finish(wire.error("the database server cannot be reached; ask the user"))
        else:
            try:
                await link.splice(stream)
            finally:
                log(found, "allowed", "own task database")
        finally:
            if found.link:
                found.link.close()
        return None

    def _make_mcp(self) -> Callable[[], asyncio.Task[None]]:
        import uvicorn

        from sandgate.services.postgres.tools import make_server

        app = make_server(self.tasks).streamable_http_app(json_response=True, stateless_http=True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", http="h11", ws="none"))
        with suppress(FileNotFoundError):
            os.unlink(_MCP_SOCKET)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(_MCP_SOCKET)
        listener.listen(64)
        # `serve` would take over the supervisor's signals.
        return lambda: asyncio.create_task(server._serve([listener]))

    async def mcp(self, stream: Stream) -> None:
        async with self._loading:
            self._mcp = self._mcp or (await asyncio.to_thread(self._make_mcp))()
        async with self._slots:
            sock = socket.socket(socket.AF_UNIX)
            link = Link(sock)
            try:
                sock.connect(_MCP_SOCKET)
                await link.splice(stream)
            finally:
                link.close()

    async def _quietly(self, work: Callable[[], object]) -> None:
        try:
            await asyncio.to_thread(work)
        except SandgateError as error:
            self._next_sweep = time.monotonic() + 60
            self._notify(f"cannot drop a task database: {error.cause}")

    async def expire(self) -> None:
        if time.monotonic() < self._next_sweep:
            return
        self._next_sweep = time.monotonic() + 2
        if any(d.expired for d in registry.of_workspace(self._ws.home, self._ws.slug).values()):
            await self._quietly(lambda: self.tasks().expire())

    async def discard(self, name: str) -> None:
        if found := registry.of_workspace(self._ws.home, self._ws.slug).get(name):
            await self._quietly(lambda: self.tasks().drop([found]))
