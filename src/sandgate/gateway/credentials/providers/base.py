"""How a provider takes a key. As it stands, this serves any API that the settings describe."""

from __future__ import annotations

import re

from msgspec import Struct, structs

from sandgate.base.serialization import Json
from sandgate.gateway.credentials.key import PLACEHOLDER, Key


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

    def only_fetches(self, path: str) -> bool:
        """Whether a POST for this path changes nothing."""
        return False

    def variables(self, key: Key) -> dict[str, str]:
        """What leads clients in the sandbox to the broker."""
        address = {key.url_env: key.base_url + self.api_path} if key.upstream else {}
        return {key.env: PLACEHOLDER, **address}

    def git_config(self, key: Key) -> list[str]:
        """Lines for git's system config in the sandbox."""
        return []

    def instructions(self, key: Key) -> list[str]:
        """What the agent is told about the key."""
        if key.revoked:
            return []
        lines = []
        if key.upstream:
            lines.append(
                f"{key.upstream} is at ${key.url_env}, where the real key is added for you."
            )
        if key.hosts:
            lines.append(
                f"A key is added for you to HTTPS requests for {', '.join(map(str, key.hosts))}."
                f" Give ${key.env} to a tool that insists on one."
            )
        return lines


class Tokens(Struct, frozen=True):
    """Those of one call. The names are the price library's."""

    input_tokens: int = 0  # With those that were read from the cache or written to it.
    output_tokens: int = 0  # With those of its reasoning.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0

    def __bool__(self) -> bool:
        return any(structs.astuple(self))

    def at_least(self, other: Tokens) -> Tokens:
        """The larger of each count."""
        return Tokens(*map(max, structs.astuple(self), structs.astuple(other)))


def dig(value: object, *names: str) -> object:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def number(value: object, *names: str) -> int:
    found = dig(value, *names)
    return max(found, 0) if isinstance(found, int) else 0


class ModelProvider(Provider):
    """One whose replies say how many tokens they took."""

    model_calls: str  # A pattern for the paths whose replies do.
    free_calls: str  # And one for those that take a POST and cost nothing.
    uncounted_calls = "(?!)"  # And one for calls to a model whose replies do not say.
    model_list = r"(/v1\w*)?/models(/[\w.:@-]+)?"

    def model_of(self, path: str, request: Json) -> object:
        return request.get("model")

    def only_fetches(self, path: str) -> bool:
        return bool(re.fullmatch(self.free_calls, path.partition("?")[0]))

    def makes_only_text(self, model: str, request: Json) -> bool:
        """Images and sound have prices of their own."""
        return not re.search("image|audio|tts", model)

    def reported(self, event: object) -> Tokens:
        """In one event of a stream, or in a whole reply. Each number is a running total."""
        raise NotImplementedError

    def ask_for_usage(self, path: str, request: Json) -> bool:
        """Changes a request whose reply would not say. Returns whether it did."""
        return False

    def keep_search_to_its_index(self, path: str, tool: Json) -> bool:
        """Changes a search tool that could also open any address. Returns whether it did."""
        return False

    def error(self, message: str) -> Json:
        """The body of a 403, in the shape that its clients read."""
        return {"type": "error", "error": {"type": "permission_error", "message": message}}
