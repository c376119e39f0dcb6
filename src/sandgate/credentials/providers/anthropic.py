"""Anthropic's API."""

from __future__ import annotations

from sandgate.credentials.providers.base import Provider
from sandgate.errors import SandgateError


class Anthropic(Provider):
    upstream = "https://api.anthropic.com"
    header = "x-api-key"

    def check(self, value: str) -> None:
        if value.startswith("sk-ant-oat"):  # From `claude setup-token`.
            raise SandgateError(
                "that is a token of a Claude subscription, which Sandgate may not relay",
                "use an API key; or, with no key named, `sandgate login claude`",
            )
