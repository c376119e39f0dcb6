"""Google's Gemini API."""

from __future__ import annotations

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import GEMINI

_MODEL = r"/v1\w*/models/(?P<model>[\w.-]+)"


class GeminiApi(ModelProvider):
    upstream = "https://generativelanguage.googleapis.com"
    header = "x-goog-api-key"
    url_env = "GOOGLE_GEMINI_BASE_URL"
    routes = (
        Route(rf"{_MODEL}:(generateContent|streamGenerateContent)", GEMINI),
        Route(rf"{_MODEL}:countTokens", GEMINI, Cost.NOTHING),
        Route(rf"{_MODEL}:(embedContent|batchEmbedContents)", GEMINI, Cost.UNKNOWN),
    )
    maker = price_table = "google"

    def free_request(self, key: Key) -> Outgoing:
        return Outgoing("GET", self.url_for(key, "/v1beta/models"))
