"""The base classes that say how a provider's API takes a key and reports tokens.

`Provider` itself is used for any key that is not built in, whose API the settings describe.
"""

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
    # The path that the provider's clients expect at the end of a base URL, such as "/v1".
    api_path = ""

    def check(self, value: str) -> None:
        """Raises if `value` is a kind of key that Sandgate must not broker."""

    def credential(self, key: Key, value: str) -> str:
        """The header line that carries the key."""
        return f"{key.header}: {key.prefix}{value}"

    def objection(self, key: Key, path: str) -> str:
        """Why a request for this path may not carry the key, or "" if it may."""
        return ""

    def only_fetches(self, path: str) -> bool:
        """Whether a POST for this path changes nothing."""
        return False

    def variables(self, key: Key) -> dict[str, str]:
        """The variables that lead clients in the sandbox to the broker."""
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
    """The token counts of one model call. The field names match those of genai-prices."""

    input_tokens: int = 0  # Includes the tokens that were read from the cache or written to it.
    output_tokens: int = 0  # Includes the model's reasoning tokens.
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
    """A provider of models, whose replies report how many tokens each call used."""

    model_calls: str  # A pattern for the paths of calls whose replies report their tokens.
    free_calls: str  # A pattern for the paths that take a POST but cost nothing.
    # A pattern for the paths of model calls whose replies do not report their tokens. The default
    # matches nothing.
    uncounted_calls = "(?!)"
    model_list = r"(/v1\w*)?/models(/[\w.:@-]+)?"

    def model_of(self, path: str, request: Json) -> object:
        return request.get("model")

    def only_fetches(self, path: str) -> bool:
        return bool(re.fullmatch(self.free_calls, path.partition("?")[0]))

    def makes_only_text(self, model: str, request: Json) -> bool:
        """Whether the call produces only text. Images and sound are priced differently."""
        return not re.search("image|audio|tts", model)

    def reported(self, event: object) -> Tokens:
        """The tokens that one event of a stream, or a whole reply, reports.

        Each count is a running total for the call, not an increment.
        """
        raise NotImplementedError

    def ask_for_usage(self, path: str, request: Json) -> bool:
        """Edits a request whose reply would not report its tokens, so that the reply does.

        Returns whether the request was changed.
        """
        return False

    def keep_search_to_its_index(self, path: str, tool: Json) -> bool:
        """Edits a search tool so that it cannot open live web pages at any address.

        Returns whether the tool was changed.
        """
        return False

    def error(self, message: str) -> Json:
        """The body of a 403 reply, in the shape that the provider's clients can read."""
        return {"type": "error", "error": {"type": "permission_error", "message": message}}
