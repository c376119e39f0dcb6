"""How the defaults, the user's file and the project's file combine. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sandgate.config import schema
from sandgate.config.globs import is_exception
from sandgate.config.shapes import Field, fields_of, shape_of

Key = tuple[str, ...]
HIDE, DENY, PRESETS = ("hide",), ("network", "deny"), ("network", "presets")
ALLOW, READ_ONLY = ("network", "allow"), ("network", "read_only")
TOOLS, START_IN, WITH = ("image", "tools"), ("start_in",), ("with",)


class Setting(Struct, frozen=True):
    value: Any
    origin: str


# What one file sets. Each entry of a map, such as one variable of `env`, has its own key.
Layer = dict[Key, Setting]


def leaves(record: Any = schema.Settings, prefix: Key = ()) -> Iterator[tuple[Key, Field, Any]]:
    """The key, field and default of every setting. Sections are entered, not yielded."""
    for name, field in fields_of(record).items():
        if type(field.default) in schema.SECTIONS:
            yield from leaves(type(field.default), (*prefix, name))
        else:
            yield (*prefix, name), field, field.default


def merge(lower: Layer, upper: Layer) -> Layer:
    """Puts `upper` over `lower`. A single value overrides, and a list adds to the lower one.

    The exceptions are `presets`, `tools` and an empty `hide`, which replace the lower list.
    """
    lists = {key: old for key, field, old in leaves() if shape_of(field.type).kind == "list"}
    merged = dict(lower)
    for key, entry in upper.items():
        if key in lists and key not in (PRESETS, TOOLS) and (entry.value or key != HIDE):
            below = lower.get(key, Setting(lists[key], "default"))
            origin = f"{below.origin}, {entry.origin}" if below.value else entry.origin
            joined = (*below.value, *entry.value)
            order_matters = key == HIDE and any(map(is_exception, joined))
            entry = Setting(joined if order_matters else tuple(dict.fromkeys(joined)), origin)
        merged[key] = entry
    return merged


def build(layer: Layer, record: Any = schema.Settings, prefix: Key = ()) -> Any:
    values = {}
    for name, field in fields_of(record).items():
        key = (*prefix, name)
        if type(field.default) in schema.SECTIONS:
            values[name] = build(layer, type(field.default), key)
        elif isinstance(field.default, dict):
            values[name] = {k[-1]: entry.value for k, entry in layer.items() if k[:-1] == key}
        elif key in layer:
            values[field.attribute] = layer[key].value
    return record(**values)


def values(layer: Layer) -> dict[Key, Any]:
    """A layer's values without their origins, to compare files regardless of their layout."""
    return {key: entry.value for key, entry in layer.items()}
