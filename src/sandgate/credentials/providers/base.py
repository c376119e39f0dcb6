"""How a provider takes a key. As it stands, this serves any API that the settings describe."""

from __future__ import annotations

from sandgate.credentials.key import PLACEHOLDER, Key


class Provider:
    # Defaults for the `secrets` settings of the same names.
    upstream: str | None = None
    header: str | None = None
    url_env: str | None = None
    # What its clients expect at the end of a base URL.
    api_path = ""

    def check(self, value: str) -> None:
        """Raises if this is not a kind of key that Sandgate brokers."""

    def credential(self, key: Key, value: str) -> str:
        """The header line that carries the key."""
        return f"{key.header}: {key.prefix}{value}"

    def objection(self, key: Key, path: str) -> str:
        """Why a request for this path may not carry the key, if it may not."""
        return ""

    def variables(self, key: Key) -> dict[str, str]:
        """What leads clients in the sandbox to the broker."""
        return {key.env: PLACEHOLDER, key.url_env: key.base_url + self.api_path}

    def git_config(self, key: Key) -> list[str]:
        """Lines for git's system config in the sandbox."""
        return []

    def instructions(self, key: Key) -> list[str]:
        """What the agent is told about the key."""
        if key.revoked:
            return []
        return [f"{key.upstream} is at ${key.url_env}, where the real key is added for you."]
