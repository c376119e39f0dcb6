"""What a supervisor does for the MCP port: the database tools, and the user's servers on the host.

The MCP library is large, so it is loaded when the sandbox first connects.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sandgate.config.addresses import HOST_MCP_PATH
from sandgate.gateway.log import LogEntry, Outcome
from sandgate.gateway.policy.gatekeeper import Gatekeeper
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox.supervisor.databases import DatabaseAccess
from sandgate.sandbox.supervisor.events import Events
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.services.mcp.endpoint import MakeApp, McpEndpoint
    from sandgate.services.mcp.host_tools import HostTools

_LONGEST_TOOL_NAME = 128


class McpAccess:
    def __init__(
        self,
        ws: Workspace,
        databases: DatabaseAccess,
        gatekeeper: Gatekeeper,
        log: Callable[[LogEntry], None],
        events: Events,
    ) -> None:
        self.settings = databases.settings
        self._ws, self._databases, self._gatekeeper = ws, databases, gatekeeper
        self._log, self._events = log, events
        self._loop = asyncio.get_running_loop()
        self._loading = asyncio.Lock()
        self._served: tuple[McpEndpoint, HostTools] | None = None

    def refusal(self, name: str, size: int) -> str:
        """A `deny` rule and the egress limit hold for these servers too."""
        server = self.settings.mcp.get(name)
        url = urlsplit(server.url or "" if server else "")
        port = url.port or (443 if url.scheme == "https" else 80)
        denial = url.hostname and self._gatekeeper.policy.denial(url.hostname, port, time.time())
        denial = denial or self._gatekeeper.charge(size)
        return f"Sandgate refuses the MCP server '{name}': {denial.rule}" if denial else ""

    def record(self, name: str, tool: str, outcome: Outcome, sent: int, received: int) -> None:
        entry = LogEntry(
            time.time(), name, 0, outcome, tool[:_LONGEST_TOOL_NAME], "mcp", sent, received
        )
        self._loop.call_soon_threadsafe(self._log, entry)

    def warn(self, text: str) -> None:
        self._events.warn_from_thread(text)

    def _start(self) -> tuple[McpEndpoint, HostTools]:
        from sandgate.services.mcp.endpoint import McpEndpoint
        from sandgate.services.mcp.host_tools import HostTools

        tools = HostTools(self._ws.home, lambda: self.settings, self)

        def app_for(path: str) -> MakeApp | None:
            if path.startswith(HOST_MCP_PATH):
                return tools.make_app
            return self._databases.make_mcp_app if self.settings.databases.admin_url else None

        return McpEndpoint(self._ws.paths.mcp_socket, app_for), tools

    async def serve(self, stream: Stream) -> None:
        async with self._loading:
            self._served = self._served or await asyncio.to_thread(self._start)
        await self._served[0].serve(stream)

    async def end_servers(self, *, all_of_them: bool = False) -> None:
        """End those of the user's servers whose settings have changed."""
        if self._served:
            endpoint, tools = self._served
            await endpoint.run(tools.follow_settings(is_ending=all_of_them))
