"""Tells the supervisor what an agent is doing. Agents' hooks run it, with their JSON on stdin.

The argument is the kind of step. The program never fails, since a failing hook could stop its
agent. At a prompt, it prints any message that the supervisor has for the agent, as the JSON that
the agent expects from a hook.
"""

import http.client
import json
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

BROKER_PORT = 7781
MAX_TEXT = 1000
# The agents have different names for the same things.
QUESTION_TOOLS = (
    "AskUserQuestion",
    "ask_user",
    "ask_user_question",
    "question",
    "request_user_input",
)
MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "path", "pattern", "url", "query")
TEXTS = {
    "prompt": ("prompt",),
    "waiting": ("message",),
    "done": ("last_assistant_message", "prompt_response"),
}


def first(fields: Any, *names: str) -> Any:
    found = (fields.get(name) for name in names) if isinstance(fields, dict) else ()
    return next(filter(None, found), "")


def tool_call(event: Any) -> str:
    arguments = first(event, "tool_input", "toolArgs")
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    main = first(arguments, *MAIN_ARGUMENTS) or (json.dumps(arguments) if arguments else "")
    name = first(event, "tool_name", "toolName")
    return f"{name}: {main}" if main else str(name)


def report(kind: str, event: Any) -> None:
    if kind == "tool" and first(event, "tool_name", "toolName") in QUESTION_TOOLS:
        kind = "waiting"
    text = first(event, *TEXTS.get(kind, ()))
    if kind in ("tool", "waiting") and not text:
        text = tool_call(event)
    query = urlencode({"kind": kind, "text": str(text)[:MAX_TEXT]}, errors="replace")
    supervisor = http.client.HTTPConnection("127.0.0.1", BROKER_PORT, timeout=5)
    supervisor.request("POST", f"/_activity?{query}")
    reply = supervisor.getresponse()
    message = reply.read().decode()
    if message and reply.status == 200:
        specific = {"hookEventName": first(event, "hook_event_name"), "additionalContext": message}
        is_specific = "hook_event_name" in event
        print(
            json.dumps(
                {"hookSpecificOutput": specific} if is_specific else {"additionalContext": message}
            )
        )


with suppress(Exception):
    report(sys.argv[1], json.load(sys.stdin))
