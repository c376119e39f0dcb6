"""A server of the user's own, such as Ollama, llama.cpp, LM Studio or vLLM.

Such a server may also pull, push and delete models, and save files. None of that passes.
"""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import MESSAGES, OPENAI


class Local(ModelProvider):
    upstream = "http://127.0.0.1:11434"  # Ollama's.
    default_source = "server, which needs no key"
    routes = (
        Route(r"(/v1)?/messages", MESSAGES),
        Route(r"(/v1)?/messages/count_tokens", MESSAGES, Cost.NOTHING),
        Route(r"(/v1)?/(responses|(chat/)?completions|embeddings)", OPENAI),
    )
    model_list = r"(/v1)?/models|/props"  # At the latter, llama.cpp says how long a context may be.

    def url_for(self, key: Key, target: str, model: str = "") -> str:
        server = key.upstream.removesuffix("/v1")
        return server + (target if target == "/props" else f"/v1{target.removeprefix('/v1')}")

    def own_hosts(self, key: Key) -> Sequence[str]:
        return ()

    def free_request(self, key: Key) -> Outgoing:
        return Outgoing("GET", self.url_for(key, "/models"))
