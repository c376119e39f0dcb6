"""Everything about a named key but its value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.config.addresses import BROKER_PORT
from sandgate.config.schema import Source

PLACEHOLDER = "sandgate-placeholder"  # What the sandbox has instead of the value.


class Key(Struct, frozen=True):
    name: str
    source: Source
    upstream: str  # The only place that it goes.
    header: str
    prefix: str
    env: str  # The variable that holds the placeholder inside.
    url_env: str  # The variable that holds `base_url` inside.
    push: bool
    revoked: bool

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{BROKER_PORT}/{self.name}"
