"""Serves the database tools to the sandbox, over HTTP on a socket in the host-only state."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn

from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream
from sandgate.services.postgres.tasks import TaskDatabases
from sandgate.services.postgres.tools import make_server

_MAX_CONNECTIONS = 16


class McpEndpoint:
    def __init__(self, path: Path, current_tasks: Callable[[], TaskDatabases]) -> None:
        """Starts the server on the socket `path`, which must be in the current folder.

        The socket is bound by its name alone, since its whole path could exceed the limit for
        sockets.
        """
        self._name = path.name
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        tools = make_server(current_tasks)
        app = tools.streamable_http_app(json_response=True, stateless_http=True)
        config = uvicorn.Config(app, log_level="critical", http="h11", ws="none")
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._name)
        listener.listen(64)
        # On the main thread, uvicorn would take over the supervisor's signals.
        threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()

    async def serve(self, stream: Stream) -> None:
        async with self._slots:
            sock = socket.socket(socket.AF_UNIX)
            link = Link(sock)
            try:
                sock.connect(self._name)
                await link.splice(stream)
            finally:
                link.close()
