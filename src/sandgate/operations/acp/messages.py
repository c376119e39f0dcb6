"""The list of all that may pass between an editor and an agent: each method, and each field.

The protocol's library first checks a message against its schema. A shape then picks from it what
is listed here, so a field that a later version adds stays behind. A shape is one of these:

- a dict, which names the fields that pass, and gives the shape of each;
- a function, which returns the value to pass on, or None to leave it out.

A list passes item by item.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from acp import schema
from acp.utils import ensure_dict, validate_model_from_dict

from sandgate.base.serialization import Json
from sandgate.base.text import printable
from sandgate.operations.acp import markdown
from sandgate.operations.acp.places import Places

Shape: TypeAlias = "Mapping[str, Shape] | Callable[[Any], Any]"

TEXT_UPDATES = ("user_message_chunk", "agent_message_chunk", "agent_thought_chunk")
# An editor may name a file after a session.
SESSION_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # An SVG can name addresses.
_MAX_DETAIL = 20_000
_MOST_OUTPUTS = 100


def pick(shape: Shape, value: Any) -> Any:
    if isinstance(value, list):
        return [found for item in value if (found := pick(shape, item)) is not None]
    if callable(shape):
        return shape(value)
    fields = (
        (name, pick(inner, value[name]))
        for name, inner in shape.items()
        if value.get(name) is not None
    )
    return {name: found for name, found in fields if found is not None}


def checked(model: Any, message: object) -> Json:
    """The message as its schema has it. Raises pydantic's ValidationError."""
    parsed = validate_model_from_dict(message, model)
    found: Json = parsed.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    return found


def _same(value: Any) -> Any:
    """For a number, a flag, a word of the schema's, or what the user has sent."""
    return value


def _one_of(tag: str, shapes: Mapping[str, Shape]) -> Shape:
    """For an object whose field `tag` tells its kind. Other kinds are left out."""

    def choose(value: Json) -> Json | None:
        found = pick(shapes[value[tag]], value) if value.get(tag) in shapes else None
        return None if found is None else {tag: value[tag], **found}

    return choose


_DIFF_TEXTS = {"oldText": _same, "newText": _same}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def tool_text(text: str) -> Json:
    return {"type": "content", "content": text_block(text)}


# What the editor may send. The bridge adds the session's folder, and names no MCP server.
_SESSION = {"sessionId": _same}
_PROMPT_BLOCK = _one_of(
    "type",
    {
        "text": {"text": _same},
        "image": {"data": _same, "mimeType": _same},
        "resource_link": {"uri": _same, "name": _same},
        "resource": {"resource": dict.fromkeys(("uri", "mimeType", "text", "blob"), _same)},
    },
)
_FROM_EDITOR: dict[str, tuple[Any, Shape]] = {
    "initialize": (schema.InitializeRequest, {}),
    "session/new": (schema.NewSessionRequest, {"cwd": _same}),
    "session/load": (schema.LoadSessionRequest, {**_SESSION, "cwd": _same}),
    "session/list": (schema.ListSessionsRequest, {"cwd": _same, "cursor": _same}),
    "session/prompt": (schema.PromptRequest, {**_SESSION, "prompt": _PROMPT_BLOCK}),
    "session/cancel": (schema.CancelNotification, _SESSION),
    "session/close": (schema.CloseSessionRequest, _SESSION),
    "session/set_mode": (schema.SetSessionModeRequest, {**_SESSION, "modeId": _same}),
    "session/set_config_option": (
        schema.SetSessionConfigOptionSelectRequest,
        {**_SESSION, "configId": _same, "value": _same},
    ),
}


def from_editor(method: str, params: object) -> Json | None:
    """None if the method is not listed."""
    if method not in _FROM_EDITOR:
        return None
    model, shape = _FROM_EDITOR[method]
    # The editor's MCP servers are dropped, so it does not matter how it has written them.
    found: Json = pick(shape, checked(model, {**ensure_dict(params), "mcpServers": []}))
    return found


def answer_from_editor(result: object) -> Json:
    """The answer to a permission question."""
    shape = {"outcome": {"outcome": _same, "optionId": _same}}
    found: Json = pick(shape, checked(schema.RequestPermissionResponse, result))
    return found


class FromAgent:
    """What the agent may send. Its paths lead to the clone, and its text is disarmed."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._outputs: dict[str, str] = {}  # By the id of their tool call.
        text, word = self.text, printable
        named: dict[str, Shape] = {"name": text, "description": text}
        choice: dict[str, Shape] = {"value": word, "group": word, **named}
        config_option = _one_of(
            "type",
            {
                "select": {
                    **dict.fromkeys(("id", "category", "currentValue"), word),
                    **named,
                    "options": {**choice, "options": choice},
                }
            },
        )
        opened: Shape = {
            "sessionId": _same,
            "modes": {"currentModeId": word, "availableModes": {"id": word, **named}},
            "configOptions": config_option,
        }
        self._results: dict[str, tuple[Any, Shape]] = {
            "session/new": (schema.NewSessionResponse, opened),
            "session/load": (schema.LoadSessionResponse, opened),
            "session/list": (
                schema.ListSessionsResponse,
                {
                    "sessions": {
                        "sessionId": _same,
                        "cwd": _same,
                        "title": text,
                        "updatedAt": word,
                    },
                    "nextCursor": word,
                },
            ),
            "session/prompt": (schema.PromptResponse, {"stopReason": _same}),
            "session/close": (schema.CloseSessionResponse, {}),
            "session/set_mode": (schema.SetSessionModeResponse, {}),
            "session/set_config_option": (
                schema.SetSessionConfigOptionResponse,
                {"configOptions": config_option},
            ),
        }
        self._tool_call_fields: Shape = {
            "toolCallId": self._tool_call_id,
            "title": text,
            "kind": _same,
            "status": _same,
            "locations": self._location,
            "content": self._tool_content,
        }
        self._update = _one_of(
            "sessionUpdate",
            {
                # The conversation disarms these, since their text goes on in the next piece.
                **dict.fromkeys(
                    TEXT_UPDATES, lambda chunk: {"content": self._block(chunk["content"])}
                ),
                "tool_call": self._tool_call,
                "tool_call_update": self._tool_call,
                "plan": {"entries": {"content": text, "priority": _same, "status": _same}},
                "available_commands_update": {
                    "availableCommands": {**named, "input": {"hint": text}}
                },
                "current_mode_update": {"currentModeId": word},
                "config_option_update": {"configOptions": config_option},
                "session_info_update": {"title": text, "updatedAt": word},
                "usage_update": {"used": _same, "size": _same},
            },
        )

    def text(self, text: str) -> str:
        return markdown.disarmed(text, self._places.link)

    @staticmethod
    def _tool_call_id(given: str) -> str:
        """The prefix keeps the agent from rewording a question of Sandgate's own."""
        return f"agent-{printable(given)}"

    def _location(self, location: Json) -> Json | None:
        path = self._places.in_clone(location["path"])
        return {**pick({"line": _same}, location), "path": path} if path else None

    def _block(self, block: Json) -> Json:
        """A piece of content, as a picture that is all there, or as text that is not yet disarmed."""
        match block:
            case {"type": "text", "text": text}:
                return text_block(text)
            case {"type": "image", "mimeType": kind, "data": data} if (
                kind in _PICTURES and re.fullmatch(r"[\w+/=]+", data, re.ASCII)
            ):
                return {"type": "image", "mimeType": kind, "data": data}
            case {"type": "resource_link", "name": name, "uri": uri}:
                return text_block(f"[{name}]({uri})")
            case {"type": "resource", "resource": {"text": text}}:
                return text_block(f"\n{markdown.code_block(text)}")
        return text_block(f"({block['type']} left out)")

    def _tool_content(self, item: Json) -> Json | None:
        if item["type"] == "content":
            block = self._block(item["content"])
            return (
                tool_text(self.text(block["text"]))
                if "text" in block
                else {"type": "content", "content": block}
            )
        if item["type"] != "diff":
            return None
        path, texts = self._places.in_clone(item["path"]), pick(_DIFF_TEXTS, item)
        # An editor may apply a diff, so one passes exactly as it is, or only as text.
        if path and not any(map(_CONTROL.search, texts.values())):
            return {"type": "diff", "path": path, **texts}
        return tool_text(self.text(f"{item['path']}\n{markdown.code_block(item['newText'])}"))

    def _terminal_output(self, call: Json) -> str:
        """Some agents send a command's output in pieces, for a terminal. It is shown at the end."""
        name, extras = call["toolCallId"], call.get("_meta", {})
        match extras.get("terminal_output") or extras.get("terminal_output_delta"):
            case {"data": str(piece)} if (
                name in self._outputs or len(self._outputs) < _MOST_OUTPUTS
            ):
                self._outputs[name] = (self._outputs.get(name, "") + piece)[-_MAX_DETAIL:]
        return self._outputs.pop(name, "") if call.get("status") in ("completed", "failed") else ""

    def _tool_call(self, call: Json, raw: str = "rawOutput") -> Json:
        """Editors act on paths in raw input and output, so those pass only as a block of code."""
        found: Json = pick(self._tool_call_fields, call)
        detail = self._terminal_output(call) or call.get(raw)
        if detail and not found.get("content"):
            text = (
                detail
                if isinstance(detail, str)
                else json.dumps(detail, indent=1, ensure_ascii=False)
            )
            found["content"] = [tool_text(self.text(markdown.code_block(text[:_MAX_DETAIL])))]
        return found

    def result(self, method: str, result: object) -> Json:
        model, shape = self._results[method]
        found: Json = pick(shape, checked(model, result))
        return found

    def update(self, params: object) -> tuple[str, Json | None]:
        """The session's id, and the update, unless its kind is not listed."""
        message = checked(schema.SessionNotification, params)
        return message["sessionId"], pick(self._update, message["update"])

    def question(self, params: object) -> Json:
        shape: Shape = {
            "sessionId": _same,
            "toolCall": lambda call: self._tool_call(call, raw="rawInput"),
            "options": {"optionId": printable, "name": self.text, "kind": _same},
        }
        found: Json = pick(shape, checked(schema.RequestPermissionRequest, params))
        return found
