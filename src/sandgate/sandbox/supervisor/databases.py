"""What a supervisor does for task databases: the wire gateway, the MCP tools, and expiry.

The database driver and the MCP library are large, so each is loaded when it is first needed.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from sandgate.base.errors import SandgateError
from sandgate.config.schema import Settings
from sandgate.gateway.transport.outbound import Outbound
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox.supervisor.events import Events
from sandgate.services.postgres import gateway, registry
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from sandgate.services.postgres.tasks import TaskDatabases

_SWEEP_PAUSE = 2
_PAUSE_AFTER_FAILURE = 60


class DatabaseAccess:
    def __init__(
        self, ws: Workspace, settings: Settings, outbound: Outbound, events: Events
    ) -> None:
        self.settings = settings
        self._ws = ws
        self._outbound = outbound
        self._events = events
        self._tasks: TaskDatabases | None = None
        self._failed_at: float | None = None

    def _current_tasks(self) -> TaskDatabases:
        from sandgate.services.postgres.tasks import TaskDatabases

        if not self._tasks or self._tasks.options != self.settings.databases:
            self._tasks = TaskDatabases(self._ws, self.settings)
        return self._tasks

    async def serve_postgres(self, stream: Stream) -> None:
        await gateway.serve(self._outbound, self._current_tasks, stream)

    def make_mcp_app(self) -> Starlette:
        from sandgate.services.postgres.tools import make_server

        tools = make_server(self._current_tasks)
        return tools.streamable_http_app(json_response=True, stateless_http=True)

    async def _drop(self, work: Callable[[TaskDatabases], object]) -> None:
        try:
            await asyncio.to_thread(lambda: work(self._current_tasks()))
        except SandgateError as error:
            self._failed_at = time.monotonic()
            self._events.warn(f"cannot drop a task database: {error.cause}")

    async def discard(self, name: str) -> None:
        database = registry.of_workspace(self._ws.home, self._ws.slug).get(name)
        if database:
            await self._drop(lambda tasks: tasks.drop([database]))

    async def keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_PAUSE)
            resting = self._failed_at and time.monotonic() - self._failed_at < _PAUSE_AFTER_FAILURE
            if resting or not self.settings.databases.admin_url:
                continue
            own = registry.of_workspace(self._ws.home, self._ws.slug).values()
            if any(database.expired for database in own):
                await self._drop(lambda tasks: tasks.expire())
