"""The description of a named key, and apart from that, its secret value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.config.addresses import BROKER_PORT, Rule
from sandgate.config.schema import Source

PLACEHOLDER = "sandgate-placeholder"  # What the sandbox is given instead of a key's value.


class Credential:
    """A key's value. A cloud's login gives a subclass, which knows when it runs out."""

    def __init__(self, value: str) -> None:
        self.value = value

    @property
    def is_fresh(self) -> bool:
        return True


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
    built_in: str = ""  # The name of the key's built-in provider. Empty if the user describes it.
    # For a model's key: the provider whose API format is used to count tokens.
    meter: str | None = None
    whole_api: bool = False  # With `meter`: the key serves the whole API, not only model calls.
    # For a cloud's key.
    region: str = ""
    aws_profile: str = ""
    project: str = ""
    # The remaining fields are for the GitHub key only.
    reads_api: bool = False
    repos: tuple[str, ...] = ()  # The repositories that the settings name.
    own_repos: tuple[str, ...] = ()  # The repositories that are remotes of the original.

    @property
    def has_source(self) -> bool:
        """False if the key needs no value, or takes it from the user's login to a cloud."""
        return self.source != Source()

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{BROKER_PORT}/{self.name}"

    @property
    def rule(self) -> str:
        """The name under which the network rules and the network log show this key."""
        return f"secret {self.name}"
