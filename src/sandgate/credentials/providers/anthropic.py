"""Anthropic's API."""

from __future__ import annotations

from sandgate.credentials.key import Key
from sandgate.credentials.providers.base import Provider


class Anthropic(Provider):
    upstream = "https://api.anthropic.com"
    header = "x-api-key"

    def credential(self, key: Key, value: str) -> str:
        if value.startswith("sk-ant-oat"):  # From `claude setup-token`.
            return f"Authorization: Bearer {value}"
        return super().credential(key, value)
