"""OpenRouter. Its key can also read the account and make further keys."""

from __future__ import annotations

import re

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import MESSAGES, OPENAI

# Clients and users differ on how much of "/api/v1" belongs to the base URL.
_ROOT = r"(/api)?(/v1)?"


class OpenRouter(ModelProvider):
    upstream = "https://openrouter.ai/api"
    routes = (
        Route(rf"{_ROOT}/messages", MESSAGES),
        Route(rf"{_ROOT}/messages/count_tokens", MESSAGES, Cost.NOTHING),
        Route(rf"{_ROOT}/(responses|(chat/)?completions|embeddings)", OPENAI),
    )
    model_list = rf"{_ROOT}/models"
    price_table = "openrouter"
    reports_cost = True

    def url_for(self, key: Key, target: str, model: str = "") -> str:
        server = re.sub(rf"{_ROOT}$", "", key.upstream, count=1)
        return f"{server}/api/v1{re.sub(_ROOT, '', target, count=1)}"

    def free_request(self, key: Key) -> Outgoing:
        return Outgoing("GET", self.url_for(key, "/key"))  # The list of models needs no key.
