"""Anthropic's API."""

from __future__ import annotations

from collections.abc import Mapping

from sandgate.base.errors import SandgateError
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import MESSAGES


class Anthropic(ModelProvider):
    upstream = "https://api.anthropic.com"
    header = "x-api-key"
    routes = (
        Route(r"(/v1)?/messages", MESSAGES),
        Route(r"(/v1)?/messages/count_tokens", MESSAGES, Cost.NOTHING),
    )
    maker = price_table = "anthropic"

    def free_request(self, key: Key) -> Outgoing:
        url = self.url_for(key, "/v1/models")
        return Outgoing("GET", url, headers={"anthropic-version": "2023-06-01"})

    def surcharge(self, key: Key, model: str, terms: Mapping[str, str]) -> float:
        return 1.1 if terms.get("inference_geo") == "us" else 1

    def check(self, value: str) -> None:
        if value.startswith("sk-ant-oat"):  # From `claude setup-token`.
            raise SandgateError(
                "that is a token of a Claude subscription, which Sandgate may not relay",
                "use an API key; or, with no key named, `sandgate login claude`",
            )
