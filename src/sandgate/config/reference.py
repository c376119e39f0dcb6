"""Generates the JSON Schema, the settings reference and the listing of values from `schema`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from sandgate.base.serialization import Json
from sandgate.config import layers, schema
from sandgate.config.shapes import Field, fields_of, plain, shape_of


def _json_type(annotation: Any) -> Json:
    shape = shape_of(annotation)
    match shape.kind:
        case "scalar":
            return {"type": list(shape.detail.json_types)}
        case "path":
            return {"type": "string"}
        case "flag":
            return {"type": "boolean"}
        case "choice":
            return {"enum": list(shape.detail)}
        case "command" | "list":
            item = _json_type(shape.detail or str)
            return {"anyOf": [{"type": "array", "items": item}, item]}
        case "flag or list" | "flag or command":
            return {"anyOf": [{"type": "boolean"}, _json_type(shape.detail)]}
        case "map":
            return {"type": "object", "additionalProperties": _json_type(shape.detail[1])}
    fields = fields_of(shape.detail)
    return {
        "type": "object",
        "additionalProperties": False,
        "required": [name for name, field in fields.items() if field.required],
        "properties": {
            name: {
                "description": field.description,
                "anyOf": [_json_type(field.type), {"type": "null"}],
            }
            for name, field in fields.items()
        },
    }


def json_schema() -> Json:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "Sandgate settings", **_json_type(schema.Settings)}


def _type_name(annotation: Any) -> str:
    shape = shape_of(annotation)
    match shape.kind:
        case "scalar":
            return str(shape.detail.name)
        case "choice":
            return ", ".join(shape.detail)
        case "list":
            return f"list of {_type_name(shape.detail)}"
        case "flag or list":
            return f"true, false, {_type_name(shape.detail)}"
        case "flag or command":
            return "auto, false, command"
    return {"flag": "true, false", "record": "entries"}.get(shape.kind, shape.kind)


def _rows(name: str, field: Field, default: Any) -> Iterator[str]:
    shown = "" if default in (None, (), "", {}) else f"`{json.dumps(plain(default, field.type))}`"
    shown = "required" if field.required else shown
    yield f"| `{name}` | {_type_name(field.type)} | {shown} | {field.description} |"
    shape = shape_of(field.type)
    if shape.kind == "map":
        name, shape = f"{name}.NAME", shape_of(shape.detail[1])
    elif shape.kind == "list":
        name, shape = f"{name}[]", shape_of(shape.detail)
    if shape.kind == "record":
        for inner, member in fields_of(shape.detail).items():
            yield from _rows(f"{name}.{inner}", member, member.default)


def markdown_table() -> str:
    rows = [row for key, *rest in layers.leaves() for row in _rows(".".join(key), *rest)]
    return "\n".join(["| Setting | Type | Default | Meaning |", "|---|---|---|---|", *rows])


def describe(layer: layers.Layer, *, defaults: bool) -> Iterator[Json]:
    """Each value as it would be written, and where it came from."""
    for key, field, default in layers.leaves():
        shape = shape_of(field.type)
        annotation = shape.detail[1] if shape.kind == "map" else field.type
        found = {inner: entry for inner, entry in layer.items() if inner[: len(key)] == key}
        for inner, entry in found.items():
            value = plain(entry.value, annotation)
            yield {"key": ".".join(inner), "value": value, "source": entry.origin}
        if defaults and not found:
            yield {"key": ".".join(key), "value": plain(default, field.type), "source": "default"}
