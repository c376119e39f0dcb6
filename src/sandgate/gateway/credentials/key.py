"""Everything about a named key but its value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.config.addresses import BROKER_PORT, Rule
from sandgate.config.schema import Source

PLACEHOLDER = "sandgate-placeholder"  # What the sandbox has instead of the value.


class Key(Struct, frozen=True):
    name: str
    source: Source
    upstream: str  # Where the broker sends it. It may have none, if it has `hosts`.
    header: str
    prefix: str
    env: str  # The variable that holds the placeholder inside.
    url_env: str  # The variable that holds `base_url` inside.
    push: bool | tuple[str, ...]
    revoked: bool
    hosts: tuple[Rule, ...] = ()  # It is added to requests for these, at their real addresses.
    refresh: int | None = None
    meter: str | None = None  # The provider as whose API its replies report their tokens.
    whole_api: bool = False  # With `meter`: it serves more than calls to a model.
    # For GitHub.
    reads_api: bool = False
    repos: tuple[str, ...] = ()  # Those that the settings name.
    own_repos: tuple[str, ...] = ()  # Those that the original has as remotes.

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{BROKER_PORT}/{self.name}"

    @property
    def rule(self) -> str:
        """What the network's rules and log call it."""
        return f"secret {self.name}"
