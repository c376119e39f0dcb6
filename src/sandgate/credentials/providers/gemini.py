"""Google's Gemini API."""

from __future__ import annotations

from sandgate.credentials.providers.base import Provider


class Gemini(Provider):
    upstream = "https://generativelanguage.googleapis.com"
    header = "x-goog-api-key"
    url_env = "GOOGLE_GEMINI_BASE_URL"
