"""A policy's values as `config` and `inspect` show them."""

from __future__ import annotations

from sandgate.base.serialization import Json
from sandgate.config import layers
from sandgate.config.policy.holding import value_of
from sandgate.config.schema import Ceiling
from sandgate.config.shapes import plain


def rows(ceiling: Ceiling) -> list[Json]:
    named = ((".".join(key), key, field) for key, field, _ in layers.leaves())
    return [
        {
            "key": name,
            "value": plain(value_of(ceiling.values, key), field.type),
            "source": ceiling.written[name],
        }
        for name, key, field in named
        if name in ceiling.written
    ]
