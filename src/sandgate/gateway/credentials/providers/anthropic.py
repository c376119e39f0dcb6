"""Anthropic's API."""

from __future__ import annotations

from sandgate.base.errors import SandgateError
from sandgate.gateway.credentials.providers.base import ModelProvider, Tokens, dig, number


class Anthropic(ModelProvider):
    upstream = "https://api.anthropic.com"
    header = "x-api-key"
    model_calls = r"(/v1)?/messages"
    free_calls = r"(/v1)?/messages/count_tokens"

    def reported(self, event: object) -> Tokens:
        usage = dig(event, "usage") or dig(event, "message", "usage")
        read = number(usage, "cache_read_input_tokens")
        written = number(usage, "cache_creation_input_tokens")
        return Tokens(
            input_tokens=number(usage, "input_tokens") + read + written,
            output_tokens=number(usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=number(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        )

    def check(self, value: str) -> None:
        if value.startswith("sk-ant-oat"):  # From `claude setup-token`.
            raise SandgateError(
                "that is a token of a Claude subscription, which Sandgate may not relay",
                "use an API key; or, with no key named, `sandgate login claude`",
            )
