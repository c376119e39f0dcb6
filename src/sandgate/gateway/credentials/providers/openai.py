"""OpenAI's API."""

from __future__ import annotations

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import OPENAI


class OpenAi(ModelProvider):
    upstream = "https://api.openai.com"
    api_path = "/v1"
    routes = (
        Route(r"(/v1)?/(responses(/compact)?|(chat/)?completions|embeddings)", OPENAI),
        Route(r"(/v1)?/(responses/input_tokens|moderations)", OPENAI, Cost.NOTHING),
        Route(r"(/v1)?/alpha/search", OPENAI, Cost.ONE_SEARCH),  # Codex's web search.
    )
    maker = price_table = "openai"

    def free_request(self, key: Key) -> Outgoing:
        return Outgoing("GET", self.url_for(key, "/v1/models"))
