"""The schema's type annotations, reduced to the few shapes that a setting can have."""

from __future__ import annotations

import functools
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import NODEFAULT, Struct, structs

from sandgate.config.schema import Scalar

Kind = Literal[
    "scalar",
    "path",
    "flag",
    "choice",
    "command",
    "list",
    "flag or list",
    "flag or command",
    "map",
    "record",
]
TEXT = Scalar("text", str, str, ("string", "number", "boolean"))


class Shape(Struct, frozen=True):
    kind: Kind
    # Depends on `kind`: the Scalar, the choices, the type of a list's items, the type that may
    # replace a flag, a map's key and value types, or a record's class.
    detail: Any = None


class Field(Struct, frozen=True):
    type: Any
    description: str
    required: bool
    attribute: str  # It differs from the setting's name where that is a keyword of Python.
    default: Any = None


def shape_of(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if "command" in arguments[1:]:
            return Shape("command")
        if "flag or command" in arguments[1:]:
            return Shape("flag or command", get_args(arguments[0])[0])
        if "flag or list" in arguments[1:]:
            return Shape("flag or list", get_args(arguments[0])[0])
        scalars = [extra for extra in arguments[1:] if isinstance(extra, Scalar)]
        return Shape("scalar", scalars[0]) if scalars else shape_of(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return shape_of(arguments[0])
    if origin is Literal:
        return Shape("choice", arguments)
    if origin is tuple:
        return Shape("list", arguments[0])
    if origin is Mapping:
        return Shape("map", arguments)
    plain = {str: Shape("scalar", TEXT), bool: Shape("flag"), Path: Shape("path")}
    return plain.get(annotation) or Shape("record", annotation)


@functools.cache
def fields_of(record: Any) -> dict[str, Field]:
    return {
        field.encode_name: Field(
            field.type, get_args(field.type)[-1], field.required, field.name, _default(field)
        )
        for field in structs.fields(record)
        if get_origin(field.type) is Annotated
    }


def _default(field: structs.FieldInfo) -> Any:
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return None if field.required else field.default


def plain(value: Any, annotation: Any) -> Any:
    """A value as it would be written in a file."""
    shape = shape_of(annotation)
    match shape.kind:
        case _ if value is None:
            return None
        case "scalar":
            return shape.detail.show(value)
        case "path":
            return str(value)
        case "command":
            return list(value)
        case "list":
            return [plain(item, shape.detail) for item in value]
        case "flag or command" if value is True:
            return "auto"
        case "flag or list" | "flag or command" if not isinstance(value, bool):
            return plain(value, shape.detail)
        case "map":
            return {key: plain(item, shape.detail[1]) for key, item in value.items()}
        case "record":
            return {
                name: plain(getattr(value, field.attribute), field.type)
                for name, field in fields_of(shape.detail).items()
                if field.required or getattr(value, field.attribute) != field.default
            }
    return value
