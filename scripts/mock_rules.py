"""What the real model APIs refuse, so that the scripted model refuses it too.

The members of each request are those of the providers' published API references. Where an agent of
the provider's own sends one that is not published, it is marked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
NUMBER = (int, float)

MESSAGES = {
    **dict.fromkeys(("model", "service_tier", "speed", "inference_geo"), str),
    **dict.fromkeys(("max_tokens", "top_k"), int),
    **dict.fromkeys(("temperature", "top_p"), NUMBER),
    **dict.fromkeys(("messages", "tools", "stop_sequences", "mcp_servers"), list),
    **dict.fromkeys(("metadata", "thinking", "tool_choice", "output_config"), dict),
    **dict.fromkeys(("cache_control", "context_management", "compaction", "diagnostics"), dict),
    **dict.fromkeys(("system", "container", "fallbacks", "thread", "prefill"), object),
    **dict.fromkeys(("billing_policy", "fallback_credit_token", "resumption"), object),
    "server_timeout_minutes": NUMBER,
    "stream": bool,
}
_OPENAI = {
    **dict.fromkeys(("model", "service_tier", "user", "safety_identifier"), str),
    **dict.fromkeys(("prompt_cache_key", "prompt_cache_retention"), str),
    **dict.fromkeys(("stream", "store", "parallel_tool_calls"), bool),
    **dict.fromkeys(("temperature", "top_p"), NUMBER),
    **dict.fromkeys(("metadata", "stream_options", "prompt_cache_options", "moderation"), dict),
    "tools": list,
    "tool_choice": (str, dict),
    "top_logprobs": int,
}
RESPONSES = {
    **_OPENAI,
    **dict.fromkeys(("instructions", "previous_response_id", "truncation"), str),
    **dict.fromkeys(("max_output_tokens", "max_tool_calls"), int),
    **dict.fromkeys(("reasoning", "text", "prompt", "access_programs"), dict),
    **dict.fromkeys(("include", "context_management"), list),
    **dict.fromkeys(("background_options", "storage_routing", "image"), object),
    "input": (str, list),
    "conversation": (str, dict),
    "background": bool,
    "client_metadata": dict,  # Codex sends it.
}
CHAT = {
    **_OPENAI,
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "n", "seed"), int),
    **dict.fromkeys(("frequency_penalty", "presence_penalty"), NUMBER),
    **dict.fromkeys(("reasoning_effort", "verbosity"), str),
    **dict.fromkeys(("response_format", "logit_bias", "prediction", "audio"), dict),
    **dict.fromkeys(("messages", "modalities", "functions"), list),
    **dict.fromkeys(("stop", "function_call", "web_search_options"), object),
    "logprobs": bool,
}
GEMINI = {
    **dict.fromkeys(("contents", "tools", "safetySettings"), list),
    **dict.fromkeys(("systemInstruction", "generationConfig", "toolConfig", "labels"), dict),
    **dict.fromkeys(("model", "cachedContent", "serviceTier"), str),
}
CONVERSE = {
    **dict.fromkeys(("messages", "system", "additionalModelResponseFieldPaths"), list),
    **dict.fromkeys(("inferenceConfig", "toolConfig", "additionalModelRequestFields"), dict),
    **dict.fromkeys(("guardrailConfig", "requestMetadata", "performanceConfig"), dict),
    **dict.fromkeys(("serviceTier", "outputConfig", "promptVariables"), dict),
}
_REASONING_MODEL = r"(.*\.)?(gpt-[5-9]|o\d)"
_MODEL_NAMES = {
    "anthropic": r"claude-[\w.-]+",
    "openai": r"(gpt-|o\d|codex-)[\w.-]*",
    "bedrock": r"([\w-]+\.)?[a-z]+\.[\w.:-]+|arn:.+",
    "vertex": r"(claude|gemini)-[\w.@-]+",
    "openrouter": r"~?[\w-]+/[\w.:-]+",
}


def _members(body: Json, known: dict[str, Any], *required: str, is_strict: bool) -> Iterator[str]:
    yield from (f"{name}: Field required" for name in required if body.get(name) is None)
    for name, value in body.items():
        if name not in known and is_strict:
            yield f"{name}: Extra inputs are not permitted"
        elif value is not None and not isinstance(value, known.get(name, object)):
            yield f"{name}: Input has the wrong type"


def _tool_names(names: list[object], longest: int) -> Iterator[str]:
    for name in names:
        if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{longest}}}", str(name)):
            yield f"tools: {name!r} is not a valid name"
    if len(set(map(str, names))) < len(names):
        yield "tools: Tool names must be unique"


def _ids(message: Json, kind: str, member: str) -> set[str]:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    return {block.get(member) for block in blocks if block.get("type") == kind}


def _breakpoints(value: object) -> int:
    if isinstance(value, dict):
        return bool(value.get("cache_control")) + _breakpoints(value.get("content"))
    return sum(map(_breakpoints, value)) if isinstance(value, list) else 0


def messages(body: Json, service: str) -> Iterator[str]:
    known, required = dict(MESSAGES), ["messages", "max_tokens", "model"]
    versions = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}
    if service in versions:  # The model is in the URL there, and so on Bedrock is the streaming.
        known |= {"anthropic_version": str, "anthropic_beta": list}
        for name in ("model", "stream") if service == "bedrock" else ("model",):
            del known[name]
        required.remove("model")
        if body.get("anthropic_version") != versions[service]:
            yield f"anthropic_version: must be {versions[service]}"
    yield from _members(body, known, *required, is_strict=service != "openrouter")
    if body["max_tokens"] < 1 or not body["messages"]:
        yield "max_tokens and messages must not be empty"
    budget = (body.get("thinking") or {}).get("budget_tokens")
    if budget is not None and not 1024 <= budget < body["max_tokens"]:
        yield "thinking.budget_tokens: must be at least 1024, and less than max_tokens"
    yield from _tool_names([tool.get("name") for tool in body.get("tools") or []], 128)
    if _breakpoints([body.get(name) for name in ("system", "tools", "messages")]) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    used = {i for each in body["messages"] for i in _ids(each, "tool_use", "id")}
    answered = {i for each in body["messages"] for i in _ids(each, "tool_result", "tool_use_id")}
    if used != answered:
        yield "messages: each tool_use needs its tool_result, and the reverse"


def _openai(body: Json, known: dict[str, Any], required: str, service: str) -> Iterator[str]:
    is_strict = service in ("openai", "bedrock")
    yield from _members(body, known, "model", required, is_strict=is_strict)
    if body.get("stream_options") and not body.get("stream"):
        yield "stream_options: only allowed when stream is enabled"
    functions = [tool for tool in body.get("tools") or [] if tool.get("type") == "function"]
    yield from _tool_names([tool.get("function", tool).get("name") for tool in functions], 64)


def responses(body: Json, service: str) -> Iterator[str]:
    yield from _openai(body, RESPONSES, "input", service)
    if body.get("max_output_tokens") is not None and body["max_output_tokens"] < 16:
        yield "max_output_tokens: must be at least 16"


def chat(body: Json, service: str) -> Iterator[str]:
    yield from _openai(body, CHAT, "messages", service)
    reasons = service in ("openai", "bedrock") and re.match(_REASONING_MODEL, body["model"])
    if reasons and body.get("max_tokens") is not None:
        yield "max_tokens is not supported with this model. Use max_completion_tokens instead"


def gemini(body: Json, service: str) -> Iterator[str]:
    as_camel = {re.sub(r"_(\w)", lambda m: m[1].upper(), k): value for k, value in body.items()}
    yield from _members(as_camel, GEMINI, "contents", is_strict=True)


def converse(body: Json, service: str) -> Iterator[str]:
    yield from _members(body, CONVERSE, "messages", is_strict=True)


def model_name(model: str, service: str) -> Iterator[str]:
    if not re.fullmatch(_MODEL_NAMES.get(service, ".+"), model):
        yield f"model: {model} is not a model of this service"
