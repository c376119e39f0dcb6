"""How the defaults, the user's file and the project's file combine. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from sandgate.config import schema
from sandgate.config.defaults import CPUS, MEMORY
from sandgate.config.globs import is_exception
from sandgate.config.shapes import Field, fields_of, shape_of

Key = tuple[str, ...]
HIDE, DENY, PRESETS = ("hide",), ("network", "deny"), ("network", "presets")
READ_ONLY = ("network", "read_only")
TOOLS, START_IN = ("image", "tools"), ("start_in",)
# The limits whose default is not "none", though it depends on the engine.
_AT_MOST: dict[Key, int] = {("limits", "memory"): MEMORY, ("limits", "cpus"): CPUS}
_SEPARATE_KERNELS = ("runsc", "gvisor", "kata")
_ISOLATING = ((("workspace",), "mirrored"), (TOOLS, ()), (("image", "devcontainer"), False))
_CREDENTIALS = (("secrets",), ("databases", "admin_url"), ("databases", "sources"))


class Entry(NamedTuple):
    value: Any
    origin: str


# What one file sets. Each entry of a map, such as one variable of `env`, has its own key.
Layer = dict[Key, Entry]


def leaves(record: Any = schema.Settings, prefix: Key = ()) -> Iterator[tuple[Key, Field, Any]]:
    """Each setting outside the sections' headings, with its default."""
    for name, field in fields_of(record).items():
        default = record._field_defaults[name]
        if type(default) in schema.SECTIONS:
            yield from leaves(type(default), (*prefix, name))
        else:
            yield (*prefix, name), field, default


def merge(lower: Layer, upper: Layer) -> Layer:
    """Single values override and lists add, but `presets`, `tools` and `hide: []` replace."""
    lists = {key: old for key, field, old in leaves() if shape_of(field.type).kind == "list"}
    merged = dict(lower)
    for key, entry in upper.items():
        if key in lists and key not in (PRESETS, TOOLS) and (entry.value or key != HIDE):
            below = lower.get(key, Entry(lists[key], "default"))
            origin = f"{below.origin}, {entry.origin}" if below.value else entry.origin
            joined = (*below.value, *entry.value)
            order_matters = key == HIDE and any(map(is_exception, joined))
            entry = Entry(joined if order_matters else tuple(dict.fromkeys(joined)), origin)
        merged[key] = entry
    return merged


def _narrower(key: Key, approved: Any, usual: Any) -> Any:
    """None where the approved value took nothing away."""
    if key == PRESETS:
        both = tuple(name for name in approved if name in usual or "open" in usual)
        return usual if "open" in approved else both
    if key[0] in ("limits", "databases") and isinstance(approved, int | float):
        most = _AT_MOST.get(key) if usual is None else usual
        return approved if most is None or approved < most else None
    if key == ("runtime",):
        return approved if usual is None and approved.startswith(_SEPARATE_KERNELS) else None
    isolating = key == ("profile",) or (key, approved) in _ISOLATING
    return approved if isolating else None


def after_change(user: Layer, approved: Layer) -> Layer:
    """The user's settings, less what an approved project file took away before it changed."""
    defaults, kept = {key: default for key, _, default in leaves()}, dict(user)
    for key, entry in approved.items():
        usual = user[key].value if key in user else defaults.get(key)
        if (value := _narrower(key, entry.value, usual)) is not None:
            kept[key] = entry._replace(value=value)
        elif entry.value != usual and any(key[: len(start)] == start for start in _CREDENTIALS):
            kept.pop(key, None)  # It may have stood in for a stronger one of the user's.
    return kept


def build(layer: Layer, record: Any = schema.Settings, prefix: Key = ()) -> Any:
    values = {}
    for name, default in record._field_defaults.items():
        key = (*prefix, name)
        if type(default) in schema.SECTIONS:
            values[name] = build(layer, type(default), key)
        elif default is schema.EMPTY:
            values[name] = {k[-1]: entry.value for k, entry in layer.items() if k[:-1] == key}
        elif key in layer:
            values[name] = layer[key].value
    return record(**values)


def values(layer: Layer) -> dict[Key, Any]:
    """What a file means, without its comments and layout."""
    return {key: entry.value for key, entry in layer.items()}
