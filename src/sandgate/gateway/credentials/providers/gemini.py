"""Google's Gemini API."""

from __future__ import annotations

from sandgate.base.serialization import Json
from sandgate.gateway.credentials.providers.base import ModelProvider, Tokens, dig, number


class GeminiApi(ModelProvider):
    upstream = "https://generativelanguage.googleapis.com"
    header = "x-goog-api-key"
    url_env = "GOOGLE_GEMINI_BASE_URL"
    model_calls = r"/v1\w*/models/[\w.-]+:(generateContent|streamGenerateContent)"
    free_calls = r"/v1\w*/models/[\w.-]+:countTokens"
    uncounted_calls = r"/v1\w*/models/[\w.-]+:(embedContent|batchEmbedContents)"

    def model_of(self, path: str, request: Json) -> object:
        return path.rpartition("/")[2].partition(":")[0]

    def reported(self, event: object) -> Tokens:
        usage = dig(event, "usageMetadata")
        asked = number(usage, "promptTokenCount") + number(usage, "toolUsePromptTokenCount")
        answered = number(usage, "candidatesTokenCount") + number(usage, "thoughtsTokenCount")
        return Tokens(asked, answered, number(usage, "cachedContentTokenCount"))

    def error(self, message: str) -> Json:
        return {"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED"}}
