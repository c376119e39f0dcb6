"""An MCP server on stdio with two tools: one asks the user to allow a host, and one reads a page.

The server only passes a request on, and cannot grant it. Every agent starts this server, so it
loads no MCP library, which would slow the start.
"""

import json
import os
import sys
from typing import Any

BROKER_PORT = 7781
REQUEST_ACCESS = {
    "name": "request_access",
    "description": "Ask the user to let this sandbox reach a host. The result says what to do next.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "host": {"type": "string", "description": "A name, with :PORT unless it is 80 or 443."},
            "reason": {"type": "string", "description": "One sentence, for the user."},
        },
        "required": ["host", "reason"],
    },
}
FETCH = {
    "name": "fetch",
    "description": "Read a web page as text, from an allowed host or from localhost.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "url": {"type": "string"},
            "start": {"type": "integer", "description": "The character to go on from."},
        },
        "required": ["url"],
    },
}


def fetch(arguments: dict[str, Any]) -> str:
    sys.path.append(os.path.dirname(__file__))
    import web_page

    start = arguments.get("start")
    return web_page.read(str(arguments.get("url", "")), start if isinstance(start, int) else 0)


def ask(arguments: dict[str, Any]) -> str:
    import http.client
    from urllib.parse import urlencode

    query = urlencode({name: str(arguments.get(name, ""))[:1000] for name in ("host", "reason")})
    try:
        supervisor = http.client.HTTPConnection("127.0.0.1", BROKER_PORT)
        supervisor.request("POST", f"/_access?{query}")
        return supervisor.getresponse().read().decode()
    except (OSError, http.client.HTTPException) as error:
        return f"The request did not reach the user: {error}"


def answer(method: str, given: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"serverInfo": {"name": "sandgate-access", "version": "1"}}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    if method == "ping":
        return {"result": {}}
    if method == "tools/list":
        return {"result": {"tools": [REQUEST_ACCESS, FETCH]}}
    tool = {"request_access": ask, "fetch": fetch}.get(str(given.get("name")))
    if method == "tools/call" and tool:
        return {
            "result": {"content": [{"type": "text", "text": tool(given.get("arguments") or {})}]}
        }
    return {"error": {"code": -32601, "message": "there is no such method or tool"}}


for line in filter(str.strip, sys.stdin):
    message = json.loads(line)
    if "id" in message and "method" in message:
        reply = answer(message["method"], message.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
