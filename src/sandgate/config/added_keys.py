"""The stored record of `secret add` and `secret revoke`. It never holds a key's value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import Home
from sandgate.config.layers import Layer, Setting
from sandgate.config.schema import Secret


class AddedKey(Struct):
    source: tuple[str | None, tuple[str, ...], str | None]  # The fields of a Source.
    api: dict[str, str] = {}  # Further fields of a Secret, such as `upstream` or `region`.
    # False in a record from before the name became a built-in provider's. Such a key stays what the
    # user added it as.
    may_be_built_in: bool = False


class Store(Struct):
    added: dict[str, AddedKey] = {}
    revoked: dict[str, float] = {}  # When each was revoked.


def as_layer(home: Home) -> Layer:
    """The added keys as a layer of settings, as if the user's own settings file named them."""
    names = storage.read_or_default(home.keys, Store).added
    return {("secrets", name): Setting(Secret(), "sandgate secret add") for name in names}
