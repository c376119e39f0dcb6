"""Offers the sandbox the tools of the user's servers that `tools` names, and nothing else of them."""

from __future__ import annotations

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeVar

from mcp import Client, MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import BaseModel
from starlette.applications import Starlette

from sandgate import __version__
from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.text import list_briefly
from sandgate.config.addresses import HOST_MCP_PATH
from sandgate.config.schema import Settings
from sandgate.gateway.log import Outcome
from sandgate.services.mcp.host_server import HostServer

M = TypeVar("M", bound=BaseModel)
_MOST_PAGES = 100
_TOOL_FIELDS = {"name", "title", "description", "input_schema", "annotations"}
_RESULT_FIELDS = {"content", "structured_content", "is_error"}


class Overseer(Protocol):
    """The supervisor's say in each use of a server. It is called from the endpoint's thread."""

    def refusal(self, name: str, size: int) -> str:
        """Why `size` bytes may not go to this server now. Empty if they may."""

    def record(self, name: str, tool: str, outcome: Outcome, sent: int, received: int) -> None: ...

    def warn(self, text: str) -> None: ...


def _masked(value: Any, secrets: set[str]) -> Any:
    """A server may repeat a secret that it was given, also within JSON that it sends as text."""
    if isinstance(value, dict):
        return {name: _masked(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    spellings = (*secrets, *(json.dumps(secret)[1:-1] for secret in secrets))
    text = logs.without(str(value), spellings)
    return value if text == str(value) else text


def _passed_on(answer: M, fields: set[str], server: HostServer) -> M:
    """Only those fields of the answer, with no secret in them. A tool keeps its name."""
    found = answer.model_dump(mode="json", include=fields, by_alias=True, exclude_none=True)
    name = {"name": found["name"]} if "name" in found else {}
    return type(answer).model_validate(_masked(found, server.secrets) | name)


def _is_named(tool: str, server: HostServer) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in server.options.tools)


async def _every_tool(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


class HostTools:
    def __init__(self, home: Home, settings: Callable[[], Settings], overseer: Overseer) -> None:
        self._home, self._settings, self._overseer = home, settings, overseer
        self._servers: dict[str, HostServer] = {}

    async def follow_settings(self, *, is_ending: bool = False) -> None:
        """End each server whose entry has changed or gone."""
        now = self._settings()
        for name, server in list(self._servers.items()):
            is_same = now.mcp.get(name) == server.options and now.profile == server.settings.profile
            if (is_ending or not is_same) and self._servers.get(name) is server:
                del self._servers[name]
                await server.close()

    async def _server(self, context: ServerRequestContext[Any]) -> tuple[str, HostServer]:
        await self.follow_settings()
        name = context.request.path_params["name"] if context.request else ""
        settings = self._settings()
        if name not in settings.mcp or not settings.mcp[name].is_on_host:
            raise MCPError(types.INVALID_REQUEST, "the host has no such server")
        return name, self._servers.setdefault(name, HostServer(self._home, settings, name))

    def _explain(self, error: SandgateError | MCPError, server: HostServer) -> str:
        if isinstance(error, MCPError):
            return logs.mask(error.message, server.secrets)
        text = logs.mask(error.summary, server.secrets)
        said = logs.mask(server.last_words, server.secrets)  # That is for the user alone.
        self._overseer.warn(f"{text}. It printed: {said}" if said else text)
        return text

    async def _list(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        name, server = await self._server(context)
        try:
            if refusal := self._overseer.refusal(name, 0):
                raise SandgateError(refusal)
            tools = await server.use(_every_tool)
        except (SandgateError, MCPError) as error:
            raise MCPError(types.INTERNAL_ERROR, self._explain(error, server)) from None
        named = [
            _passed_on(tool, _TOOL_FIELDS, server) for tool in tools if _is_named(tool.name, server)
        ]
        if not named:
            self._overseer.warn(
                f"mcp.{name}.tools names none of {list_briefly([tool.name for tool in tools], 30)}"
            )
        return types.ListToolsResult(tools=named)

    async def _call(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, server = await self._server(context)
        sent = len(json.dumps(call.arguments))
        outcome: Outcome = "denied"
        problem = (
            self._overseer.refusal(name, sent)
            if _is_named(call.name, server)
            else f"mcp.{name}.tools does not name that tool"
        )
        if not problem:
            try:
                result = await server.use(
                    lambda client: client.call_tool(call.name, call.arguments)
                )
            except (SandgateError, MCPError) as error:
                outcome, problem = "failed", self._explain(error, server)
            else:
                received = len(result.model_dump_json())
                self._overseer.record(name, call.name, "allowed", sent, received)
                return _passed_on(result, _RESULT_FIELDS, server)
        self._overseer.record(name, call.name, outcome, sent if outcome == "failed" else 0, 0)
        return types.CallToolResult(content=[types.TextContent(text=problem)], is_error=True)

    def make_app(self) -> Starlette:
        server = Server(
            "sandgate",
            version=__version__,
            on_list_tools=self._list,
            on_call_tool=self._call,
            get_tool_input_schema=lambda name: None,  # Otherwise each call lists the tools first.
        )
        return server.streamable_http_app(
            streamable_http_path=HOST_MCP_PATH + "{name}", json_response=True, stateless_http=True
        )
