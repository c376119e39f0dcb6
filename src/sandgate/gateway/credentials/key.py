"""The description of a named key: everything about the key except its secret value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.config.addresses import BROKER_PORT, Rule
from sandgate.config.schema import Source

PLACEHOLDER = "sandgate-placeholder"  # What the sandbox is given instead of a key's value.


class Key(Struct, frozen=True):
    name: str
    source: Source
    upstream: str  # The URL that the broker sends the key to. It can be empty if `hosts` is set.
    header: str
    prefix: str
    env: str  # The sandbox's variable that holds the placeholder.
    url_env: str  # The sandbox's variable that holds `base_url`.
    push: bool | tuple[str, ...]
    revoked: bool
    # The key is also added to HTTPS requests that the sandbox makes directly to these hosts.
    hosts: tuple[Rule, ...] = ()
    refresh: int | None = None
    # For a model's key: the provider whose API format is used to count tokens.
    meter: str | None = None
    whole_api: bool = False  # With `meter`: the key serves the whole API, not only model calls.
    # The remaining fields are for the GitHub key only.
    reads_api: bool = False
    repos: tuple[str, ...] = ()  # The repositories that the settings name.
    own_repos: tuple[str, ...] = ()  # The repositories that are remotes of the original.

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{BROKER_PORT}/{self.name}"

    @property
    def rule(self) -> str:
        """The name under which the network rules and the network log show this key."""
        return f"secret {self.name}"
