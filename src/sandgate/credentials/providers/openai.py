"""OpenAI's API."""

from __future__ import annotations

from sandgate.credentials.providers.base import Provider


class OpenAi(Provider):
    upstream = "https://api.openai.com"
    api_path = "/v1"
