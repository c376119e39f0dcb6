"""An MCP server on stdio with one tool, which asks the user to allow a host.

The server only passes the request on, and cannot grant it. Every agent starts this server, so it
loads no MCP library, which would slow the start.
"""

import json
import sys
from typing import Any

BROKER_PORT = 7781
TOOL = {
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
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call" and given.get("name") == TOOL["name"]:
        return {
            "result": {"content": [{"type": "text", "text": ask(given.get("arguments") or {})}]}
        }
    return {"error": {"code": -32601, "message": "there is no such method or tool"}}


for line in filter(str.strip, sys.stdin):
    message = json.loads(line)
    if "id" in message and "method" in message:
        reply = answer(message["method"], message.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
