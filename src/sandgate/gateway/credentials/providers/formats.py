"""The formats of model APIs: where a reply reports its usage, and what an error looks like. Pure.

Several providers may speak one format, and one provider may speak several. The price library reads
the numbers themselves, so a format only collects them and names the library's extractor.
"""

from __future__ import annotations

import re

from msgspec import Struct

from sandgate.base.serialization import Json


def dig(value: object, *names: str) -> object:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def number(value: object, *names: str) -> int:
    found = dig(value, *names)
    return max(found, 0) if isinstance(found, int) else 0


def _objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _texts(**named: object) -> dict[str, str]:
    return {name: value for name, value in named.items() if isinstance(value, str) and value}


class Report(Struct):
    """What a reply has said about its call so far."""

    usage: Json = {}  # In the provider's own words.
    model: str = ""
    # What selects a variant of the price, such as {"speed": "fast"}. It starts as the request asks,
    # and the reply then says what was granted.
    terms: dict[str, str] = {}
    fees: dict[str, int] = {}  # Uses of tools that have a price, by the price library's names.

    def add(self, usage: object, model: object, terms: dict[str, str]) -> bool:
        """Takes in one event's running totals. Returns whether it had any."""
        self.model = model if isinstance(model, str) and model else self.model
        self.terms |= terms
        counts = usage if isinstance(usage, dict) else {}
        # Some servers send a zero for each count that an event does not update.
        for name, value in counts.items():
            if value or (value is not None and name not in self.usage):
                self.usage[name] = value
        return any(counts.values())


class Step(Struct, frozen=True):
    """One run of a model within a call."""

    extractor: tuple[str, str]  # The price library's provider and flavour.
    reply: Json  # The least of a reply that the extractor reads.
    model: str = ""  # Empty if it is the call's own.


class Format:
    def terms_of(self, request: Json) -> dict[str, str]:
        """What the request asks for that changes its price."""
        return {}

    def read(self, event: object, report: Report) -> bool:
        """Adds an event of a stream, or a whole reply, to `report`. Returns whether it had usage."""
        raise NotImplementedError

    def steps(self, report: Report) -> list[Step]:
        raise NotImplementedError

    def makes_only_text(self, model: str, request: Json) -> bool:
        """Whether the call produces only text. Images and sound are priced differently."""
        return not re.search("image|audio|tts", model)

    def ask_for_usage(self, path: str, request: Json) -> bool:
        """Edits a request whose reply would not report its tokens, so that the reply does.

        Returns whether the request was changed.
        """
        return False

    def keep_search_to_its_index(self, path: str, tool: Json) -> bool:
        """Edits a search tool so that it cannot open live web pages at any address.

        Returns whether the tool was changed.
        """
        return False

    def error(self, status: int, message: str) -> Json:
        """The body of a refusal, in the shape that the format's clients can read."""
        raise NotImplementedError


class Messages(Format):
    """Anthropic's format."""

    def terms_of(self, request: Json) -> dict[str, str]:
        return _texts(speed=request.get("speed"), inference_geo=request.get("inference_geo"))

    def read(self, event: object, report: Report) -> bool:
        message = dig(event, "message") or event
        usage = dig(message, "usage")
        terms = self.terms_of(usage) if isinstance(usage, dict) else {}
        return report.add(usage, dig(message, "model"), terms)

    def _step(self, usage: Json, model: object = None) -> Step:
        reply = {"usage": {"input_tokens": 0, "output_tokens": 0, **usage}}
        return Step(("anthropic", "default"), reply, model if isinstance(model, str) else "")

    def steps(self, report: Report) -> list[Step]:
        """The top-level counts leave out compaction, the advisor and models that declined."""
        iterations = _objects_in(report.usage.get("iterations"))
        kinds = [each.get("type") for each in iterations]
        if "fallback_message" in kinds:  # An attempt that is declined with no output is free.
            iterations = [each for each in iterations if each.get("output_tokens")]
        rest = report.usage
        if "message" in kinds or "fallback_message" in kinds:
            rest = {"server_tool_use": rest.get("server_tool_use")}
        return [self._step(rest), *(self._step(each, each.get("model")) for each in iterations)]

    def error(self, status: int, message: str) -> Json:
        kind = "permission_error" if status == 403 else "api_error"
        # Bedrock's clients look for the message at the top.
        return {"type": "error", "error": {"type": kind, "message": message}, "message": message}


class OpenAiFormat(Format):
    """Responses and Chat Completions."""

    def terms_of(self, request: Json) -> dict[str, str]:
        return _texts(service_tier=request.get("service_tier"))

    def read(self, event: object, report: Report) -> bool:
        response = dig(event, "response") or event
        if not isinstance(response, dict) or not response.get("usage"):
            return False
        items = _objects_in(response.get("output"))
        kinds = [(item.get("type"), dig(item, "action", "type") or "search") for item in items]
        report.fees = {
            "web_searches": kinds.count(("web_search_call", "search")),
            "storage_searches": kinds.count(("file_search_call", "search")),
        }
        return report.add(response["usage"], response.get("model"), self.terms_of(response))

    def steps(self, report: Report) -> list[Step]:
        is_chat = report.usage.get("prompt_tokens") or report.usage.get("completion_tokens")
        names = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")
        reply = {"usage": dict.fromkeys(names, 0) | report.usage}
        return [Step(("openai", "chat" if is_chat else "responses"), reply)]

    def makes_only_text(self, model: str, request: Json) -> bool:
        tools = _objects_in(request.get("tools"))
        draws = any(str(tool.get("type")).endswith("image_generation") for tool in tools)
        speaks = request.get("modalities") not in (None, ["text"])
        return not (draws or speaks) and super().makes_only_text(model, request)

    def ask_for_usage(self, path: str, request: Json) -> bool:
        is_silent = dig(request, "stream_options", "include_usage") is not True
        if not (path.endswith("/completions") and request.get("stream") and is_silent):
            return False
        options = request.get("stream_options")
        request["stream_options"] = (options if isinstance(options, dict) else {}) | {
            "include_usage": True
        }
        return True

    def keep_search_to_its_index(self, path: str, tool: Json) -> bool:
        if "/responses" not in path or (
            tool.get("external_web_access") is False and tool["type"] == "web_search"
        ):
            return False
        # The type is replaced too, because the preview version of the tool ignores this option.
        tool |= {"type": "web_search", "external_web_access": False}
        return True

    def error(self, status: int, message: str) -> Json:
        if status == 403:
            return {
                "error": {"message": message, "type": "permission_error", "code": "sandgate_limit"}
            }
        return {"error": {"message": message, "type": "server_error"}}


class GeminiFormat(Format):
    def terms_of(self, request: Json) -> dict[str, str]:
        names = ("serviceTier", "service_tier", "trafficType")
        tier = re.search("priority|flex|standard|on_demand$", _first_text(request, names).lower())
        return {"service_tier": tier[0]} if tier else {}

    def read(self, event: object, report: Report) -> bool:
        for candidate in _objects_in(dig(event, "candidates")):
            queries = dig(candidate, "groundingMetadata", "webSearchQueries")
            if isinstance(queries, list):
                report.fees = {"web_searches": len(queries)}
        usage = dig(event, "usageMetadata")
        terms = self.terms_of(usage) if isinstance(usage, dict) else {}
        return report.add(usage, dig(event, "modelVersion"), terms) and bool(
            number(usage, "promptTokenCount")
        )

    def steps(self, report: Report) -> list[Step]:
        return [Step(("google", "default"), {"usageMetadata": report.usage})]

    def error(self, status: int, message: str) -> Json:
        word = "PERMISSION_DENIED" if status == 403 else "UNAVAILABLE"
        return {"error": {"code": status, "message": message, "status": word}}


def _first_text(members: Json, names: tuple[str, ...]) -> str:
    return next((members[name] for name in names if isinstance(members.get(name), str)), "")


class Converse(Format):
    """Bedrock's own format, for the models of any maker."""

    def terms_of(self, request: Json) -> dict[str, str]:
        return _texts(service_tier=dig(request, "serviceTier", "type"))

    def read(self, event: object, report: Report) -> bool:
        terms = self.terms_of(event) if isinstance(event, dict) else {}
        return report.add(dig(event, "usage"), None, terms)

    def steps(self, report: Report) -> list[Step]:
        reply = {"usage": {"inputTokens": 0, "outputTokens": 0, **report.usage}}
        return [Step(("aws", "default"), reply)]

    def error(self, status: int, message: str) -> Json:
        return {"message": message}


MESSAGES, OPENAI, GEMINI, CONVERSE = Messages(), OpenAiFormat(), GeminiFormat(), Converse()
