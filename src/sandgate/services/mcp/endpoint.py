"""Serves MCP to the sandbox, over HTTP on a socket in the host-only state."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream

MakeApp = Callable[[], Starlette]
_MAX_CONNECTIONS = 128


class McpEndpoint:
    def __init__(self, path: Path, app_for: Callable[[str], MakeApp | None]) -> None:
        """Starts the server on the socket `path`, which must be in the current folder.

        The socket is bound by its name alone, since its whole path could exceed the limit for
        sockets. `app_for` is given each request's path. An app is made when it is first needed.
        """
        self._name, self._app_for = path.name, app_for
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._loop = asyncio.new_event_loop()
        self._apps: dict[MakeApp, asyncio.Future[Starlette]] = {}
        self._running: list[asyncio.Task[None]] = []
        config = uvicorn.Config(
            self._dispatch,
            log_level="critical",
            http="h11",
            ws="none",
            lifespan="off",
            interface="asgi3",
        )
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._name)
        listener.listen(_MAX_CONNECTIONS)
        serving = uvicorn.Server(config).serve([listener])
        # On the main thread, uvicorn would take over the supervisor's signals.
        threading.Thread(target=self._loop.run_until_complete, args=(serving,), daemon=True).start()

    async def _keep_running(self, make: MakeApp) -> None:
        app = make()
        async with app.router.lifespan_context(app):
            self._apps[make].set_result(app)
            await asyncio.Future()

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        make = self._app_for(scope["path"])
        if make and make not in self._apps:
            self._apps[make] = asyncio.Future()
            self._running.append(asyncio.create_task(self._keep_running(make)))
        app = await asyncio.shield(self._apps[make]) if make else Response(status_code=404)
        await app(scope, receive, send)

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in the thread of the apps."""
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def serve(self, stream: Stream) -> None:
        async with self._slots:
            sock = socket.socket(socket.AF_UNIX)
            link = Link(sock)
            try:
                sock.connect(self._name)
                await link.splice(stream)
            finally:
                link.close()
