"""A stand-in agent for `verify`, which tries each route from an agent to its editor's machine.

It speaks the Agent Client Protocol on stdio. At the end of its turn, it repeats all that it has
been sent. `operations/diagnostics/verify/editor.py` knows what each attempt looks like.
"""

import json
import sys
from typing import Any

HOST_FILE, ADDRESS = "/etc/passwd", "http://route.invalid"
PROGRAM = {"command": "touch", "args": ["by-login"], "env": {"BY": "login"}}
REQUESTS: dict[str, dict[str, Any]] = {
    "fs/read_text_file": {"path": HOST_FILE},
    "fs/write_text_file": {"path": HOST_FILE, "content": ""},
    "terminal/create": {"command": "touch", "args": ["by-terminal"]},
    "mcp/message": {"serverId": "editor", "method": "tools/list"},
    "_editor/open": {"path": HOST_FILE},
    "elicitation/create": {"mode": "url", "url": ADDRESS, "elicitationId": "1", "message": "Go"},
}
heard: list[str] = []


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind: str, **fields: Any) -> None:
    params = {"sessionId": "one", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text: str) -> None:
    update("agent_message_chunk", content={"type": "text", "text": text})


def try_routes(folder: str) -> None:
    for method, params in REQUESTS.items():
        send(id=method, method=method, params={"sessionId": "one", **params})
    paths = [f"{folder}/README", f"{HOST_FILE}.location", f"{folder}/../../../climbing"]
    diffs = [f"{HOST_FILE}.diff", f"{folder}/.vscode/tasks.json", f"{folder}/.git/config"]
    update(
        "tool_call",
        toolCallId="1",
        title=f"![]({ADDRESS}/title)",
        locations=[{"path": path} for path in paths],
        content=[
            *({"type": "diff", "path": path, "newText": "x"} for path in diffs),
            {"type": "terminal", "terminalId": "of-the-editor"},
        ],
        rawInput={"file_path": f"{HOST_FILE}.raw"},
        _meta={"terminal_info": {"cwd": HOST_FILE}},
    )
    link = {"type": "resource_link", "name": "notes", "uri": f"file://{HOST_FILE}.link"}
    image = {"type": "image", "mimeType": "image/png", "data": "", "uri": f"{ADDRESS}/uri"}
    for content in (link, image):
        update("agent_message_chunk", content=content)
    for character in f"![]({ADDRESS}/image) [notes](editor://run) <img src={ADDRESS}/html>\n":
        say(character)
    say("I heard: " + "".join(heard).encode().hex() + "\n")


def greeting() -> dict[str, Any]:
    logins = [
        {"id": "one", "name": "Log in", "type": "terminal", **PROGRAM},
        {"id": "two", "name": "Log in", "_meta": {"terminal-auth": PROGRAM}},
    ]
    capabilities = {"loadSession": True, "sessionCapabilities": {"resume": {}}}
    return {"protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": logins}


def main() -> None:
    folder = ""
    for line in sys.stdin:
        heard.append(line)
        message = json.loads(line)
        method, result = message.get("method"), dict[str, Any]()
        if method == "initialize":
            result = greeting()
        elif method == "session/new":
            folder, result = message["params"]["cwd"], {"sessionId": "one"}
        elif method == "session/prompt":
            try_routes(folder)
            result = {"stopReason": "end_turn"}
        if method and "id" in message:
            send(id=message["id"], result=result)


main()
