"""OpenAI's API."""

from __future__ import annotations

from sandgate.base.serialization import Json
from sandgate.gateway.credentials.providers.base import ModelProvider, Tokens, dig, number


class OpenAi(ModelProvider):
    upstream = "https://api.openai.com"
    api_path = "/v1"
    model_calls = r"(/v1)?/(responses(/compact)?|(chat/)?completions|embeddings)"
    free_calls = (
        r"(/v1)?/(responses/input_tokens|moderations|alpha/search)"  # The last is Codex's search.
    )

    def makes_only_text(self, model: str, request: Json) -> bool:
        tools = request.get("tools")
        draws = isinstance(tools, list) and "image_generation" in (
            dig(tool, "type") for tool in tools
        )
        speaks = request.get("modalities") not in (None, ["text"])
        return not (draws or speaks) and super().makes_only_text(model, request)

    def reported(self, event: object) -> Tokens:
        """The Responses API and Chat Completions use different names for the same counts."""
        usage = dig(event, "usage") or dig(event, "response", "usage")
        details = dig(usage, "input_tokens_details") or dig(usage, "prompt_tokens_details")
        return Tokens(
            input_tokens=number(usage, "input_tokens") or number(usage, "prompt_tokens"),
            output_tokens=number(usage, "output_tokens") or number(usage, "completion_tokens"),
            cache_read_tokens=number(details, "cached_tokens"),
        )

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

    def error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "permission_error", "code": "sandgate_limit"}}
