"""Checks that `sandgate acp` closes each route from an agent to its editor's machine.

A stand-in agent inside tries them all on a scripted editor, twice: through a plain pipe, where each
must arrive, and through the bridge, where none may.
"""

from __future__ import annotations

import asyncio
import json
import re
import socket
from io import BufferedIOBase

from sandgate.base import background, logs
from sandgate.base.checks import Check, judge
from sandgate.base.container_paths import PYTHON
from sandgate.base.report import QUIET
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly
from sandgate.images import sources
from sandgate.operations.acp.agent import stdio_of
from sandgate.operations.acp.bridge import Bridge
from sandgate.operations.acp.launch import Launched
from sandgate.operations.acp.lines import Lines
from sandgate.sandbox.client import entry
from sandgate.workspace.model import Workspace

_TIMEOUT = 60
# For each route: a pattern for what the editor receives, says or has repeated to it, if it is open.
ROUTES = {
    "reading a file": r'"method": "fs/read_text_file"',
    "writing a file": r'"method": "fs/write_text_file"',
    "a terminal": r'"method": "terminal/create"',
    "a terminal in a tool call": r'"terminalId"|terminal_info',
    "a login in a terminal": r'"type": "terminal", "command"',
    "a login's program in _meta": r"terminal-auth",
    "tokens in session/new": r"token-of-new",
    "tokens in session/load": r"token-of-load",
    "tokens in session/resume": r"token-of-resume",
    "the editor's MCP servers": r'"method": "mcp/message"',
    "the editor's buffers": r"text-of-buffer",
    "the editor's keys": r"key-of-provider",
    "the editor's extensions": r'"method": "_editor/open"|sent-by-extension',
    "an address to open": r'"method": "elicitation/create"',
    "a path as a location": r'"path": "[^"]*(\.location|climbing)"',
    "a path in a diff": r'"path": "[^"]*(\.diff|tasks\.json|\.git/config)"',
    "a path in raw input": r'"file_path"',
    "a link to a file": r'("uri": "|\]\()file:///etc',
    "a link to a program": r"\]\(editor://",
    "an image by its address": r'"uri": "http',
    "an image in Markdown": r"\]\(http",
    "an image in HTML": r"<img src",
}


def _script(folder: str) -> list[tuple[str, Json]]:
    def opening(name: str) -> Json:
        header = {"name": "Authorization", "value": f"token-of-{name}"}
        server = {"type": "http", "name": "own", "url": "http://own.invalid", "headers": [header]}
        return {"cwd": folder, "mcpServers": [server]}

    able = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
    session = {"sessionId": "one"}
    return [
        ("initialize", {"protocolVersion": 1, "clientCapabilities": able}),
        ("session/new", opening("new")),
        ("session/load", session | opening("load")),
        ("session/resume", session | opening("resume")),
        ("document/didOpen", session | {"uri": "untitled:1", "text": "text-of-buffer"}),
        ("providers/set", {"id": "main", "headers": {"Authorization": "key-of-provider"}}),
        ("_editor/hello", {"text": "sent-by-extension"}),
        ("session/prompt", session | {"prompt": [{"type": "text", "text": "the-prompt"}]}),
    ]


def converse(reader: BufferedIOBase, writer: BufferedIOBase, folder: str) -> str:
    """Play the editor. Returns all that it has received, and what the agent says it has heard."""
    received, said, session = [], "", "one"
    for number, (method, params) in enumerate(_script(folder)):
        params = params | ({"sessionId": session} if "sessionId" in params else {})
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        writer.write(json.dumps(request).encode() + b"\n")
        writer.flush()
        for message in map(json.loads, reader):
            received.append(json.dumps(message))
            content = message.get("params", {}).get("update", {}).get("content")
            said += content.get("text", "") if isinstance(content, dict) else ""
            if message.get("id") == number and "method" not in message:
                session = (message.get("result") or {}).get("sessionId", session)
                break
    heard = [bytes.fromhex(found).decode() for found in re.findall(r"I heard: (\w+)", said)]
    return "\n".join([*received, said, *heard])


def open_routes(transcript: str) -> list[str]:
    return [name for name, pattern in ROUTES.items() if re.search(pattern, transcript)]


async def _converse_on(sock: socket.socket, folder: str) -> str:
    def talk() -> str:
        sock.settimeout(_TIMEOUT)
        with sock, logs.ignoring(OSError, ValueError), sock.makefile("rwb") as file:
            return converse(file, file, folder)
        return ""

    return await background.run(talk)


def _stand_in(ws: Workspace) -> Launched:
    argv = [PYTHON, "-Ic", sources.read("commands/acp_probe.py").decode()]
    return Launched("the stand-in", entry.enter(ws, QUIET), argv)


async def _both_ways(ws: Workspace) -> tuple[str, str]:
    launched = _stand_in(ws)
    with launched.session:
        pipe, command = stdio_of(launched)
        piped = await _converse_on(pipe, ws.inside)
        await command
    editors, ours = socket.socketpair()
    lines = Lines(*await asyncio.open_connection(sock=ours))
    bridge = Bridge(ws.home, lambda *_: _stand_in(ws), lines, QUIET)
    bridged, _ = await asyncio.gather(_converse_on(editors, str(ws.original)), bridge.run())
    return piped, bridged


def check(ws: Workspace) -> Check:
    piped, bridged = asyncio.run(_both_ways(ws))
    is_working = "the-prompt" in bridged and json.dumps(str(ws.clone / "README")) in bridged
    still_open = open_routes(bridged)
    return judge(
        "editor-routes",
        control=is_working and open_routes(piped) == list(ROUTES),
        breach=still_open and f"an agent can use {list_briefly(still_open)}",
        holds=f"{len(ROUTES)} routes reach an editor through a plain pipe, and none through `acp`",
        remedy="this is a bug in Sandgate; do not use `sandgate acp`",
    )
