"""What the scripted model says next, as the events of each API."""

from __future__ import annotations

import argparse
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

FINAL_TEXT = "MOCK_DONE"
# What each answer says that it took. The cached tokens are a part of the input.
INPUT, CACHED, OUTPUT = 1000, 300, 50
# Shell tool name -> the argument that takes the command line.
SHELL_TOOLS = {
    "Bash": "command",  # claude
    "bash": "command",  # opencode, copilot, pi
    "exec_command": "cmd",  # codex
    "run_shell_command": "command",  # gemini, qwen
}
RESULT_TYPES = ("tool_result", "function_call_output", "custom_tool_call_output")


@dataclass(frozen=True)
class Call:
    """One tool call: JSON arguments, or source text for a Responses custom tool."""

    name: str
    arguments: Json | str


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def objects(value: object) -> Iterator[Json]:
    """Yield every JSON object nested anywhere in value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


def is_tool_result(item: Json) -> bool:
    return item.get("type") in RESULT_TYPES or bool(
        item.keys() & {"functionResponse", "tool_call_id", "toolResult"}
    )


def tool_results(body: Json) -> list[Json]:
    """Return this turn's tool results, leaving out those of a resumed history."""
    results: list[Json] = []
    for item in objects(body):
        if is_tool_result(item):
            results.append(item)
        # A tool that asks the model itself, as Claude's WebFetch does, returns the final text too.
        elif FINAL_TEXT in (item.get("text"), item.get("content")):
            results.clear()
    return results


def commands_left(body: Json, options: argparse.Namespace) -> list[str]:
    """Return the commands that this turn has yet to run. Its latest prompt may choose them."""
    left = [options.command, *options.then][len(tool_results(body)) :]
    chosen: list[str] | None = None
    for item in objects([body.get(name) for name in ("messages", "input", "contents")]):
        text = next((t for t in (item.get("text"), item.get("content")) if isinstance(t, str)), "")
        if is_tool_result(item):
            chosen = chosen and []
        elif text == FINAL_TEXT:
            chosen = None
        else:
            chosen = [command for wanted, command in options.when if wanted in text][:1] or chosen
    return left if chosen is None else chosen


def choose_call(body: Json, options: argparse.Namespace) -> Call | None:
    """Return the call to make, or None when it is time for the final text."""
    command = next(iter(commands_left(body, options)), None)
    if command is None:
        return None
    if options.tool:
        offered = (tool.get("name") for tool in objects(body.get("tools")))
        name = next((n for n in offered if isinstance(n, str) and n.endswith(options.tool)), None)
        if not name and body.get("tools") and options.tool in json.dumps(body):
            name = options.tool  # Some agents only mention a tool until a model asks for it.
        return Call(name, options.arguments) if name else None
    # Codex lists its tools inside an input item, so look at every depth.
    for tool in objects([item.get("tools") for item in objects(body)]):
        name = tool.get("name")
        # Codex "code mode": the shell is a function that a JavaScript tool declares.
        if name == "exec" and "exec_command(args" in tool.get("description", ""):
            return Call(name, f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
        if isinstance(name, str) and name in SHELL_TOOLS:
            return Call(name, {SHELL_TOOLS[name]: command})
    return None


def anthropic_events(model: str, call: Call | None) -> Iterator[Json]:
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": FINAL_TEXT}
    if call:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def openai_events(model: str, call: Call | None) -> Iterator[Json]:
    item: Json = {"id": new_id("item"), "status": "completed"}
    empty: Json
    delta: Json
    if call and isinstance(call.arguments, str):
        item |= {"type": "custom_tool_call", "call_id": new_id("call"), "name": call.name}
        item["input"] = call.arguments
        empty = {"input": ""}
        delta = {"type": "response.custom_tool_call_input.delta", "delta": call.arguments}
    elif call:
        item |= {"type": "function_call", "call_id": new_id("call"), "name": call.name}
        item["arguments"] = json.dumps(call.arguments)
        empty = {"arguments": ""}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    else:
        part = {"type": "output_text", "text": FINAL_TEXT, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        empty = {"content": []}
        delta = {"type": "response.output_text.delta", "delta": FINAL_TEXT, "content_index": 0}
    response = {"id": new_id("resp"), "object": "response", "created_at": 0, "model": model}
    usage: Json = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    done = {**response, "status": "completed", "output": [item], "usage": usage}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item | empty}
    yield {**delta, "output_index": 0, "item_id": item["id"]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": done}


def chat_events(model: str, call: Call | None) -> Iterator[Json]:
    delta: Json = {"role": "assistant", "content": FINAL_TEXT}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        asked = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [asked]}
    chunk = {"id": new_id("chat"), "object": "chat.completion.chunk", "created": 0, "model": model}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage: Json = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
    }
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    yield chunk | {"choices": [ending]}
    yield chunk | {"choices": [], "usage": usage}


def gemini_events(model: str, call: Call | None) -> Iterator[Json]:
    part: Json = {"text": FINAL_TEXT}
    if call:
        part = {"functionCall": {"name": call.name, "args": call.arguments}}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT,
            "totalTokenCount": INPUT + OUTPUT,
        },
    }


def converse_events(model: str, call: Call | None) -> Iterator[Json]:
    yield {"messageStart": {"role": "assistant"}}
    delta: Json = {"text": FINAL_TEXT}
    if call:
        start = {"toolUse": {"toolUseId": new_id("tooluse"), "name": call.name}}
        yield {"contentBlockStart": {"contentBlockIndex": 0, "start": start}}
        delta = {"toolUse": {"input": json.dumps(call.arguments)}}
    yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}}
    yield {"contentBlockStop": {"contentBlockIndex": 0}}
    yield {"messageStop": {"stopReason": "tool_use" if call else "end_turn"}}
    usage = {"inputTokens": INPUT - CACHED, "cacheReadInputTokens": CACHED, "outputTokens": OUTPUT}
    yield {"metadata": {"usage": usage | {"totalTokens": INPUT + OUTPUT}}}
