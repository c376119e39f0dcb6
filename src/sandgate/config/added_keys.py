"""The stored record of `secret add` and `secret revoke`. It never holds a value."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import Home
from sandgate.config.layers import Layer, Setting
from sandgate.config.schema import Secret


class AddedKey(Struct):
    source: tuple[str | None, tuple[str, ...], str | None]  # The fields of a Source.
    api: dict[str, str] = {}  # Its `upstream` and `header`, where the user gave them.


class Store(Struct):
    added: dict[str, AddedKey] = {}
    revoked: dict[str, float] = {}  # When each was revoked.


def as_layer(home: Home) -> Layer:
    """Each added key is the user's own, as if their file named it."""
    names = storage.read_or_default(home.keys, Store).added
    return {("secrets", name): Setting(Secret(), "sandgate secret add") for name in names}
