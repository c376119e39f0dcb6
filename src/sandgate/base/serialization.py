"""Typed values to and from JSON, for records and messages alike.

msgspec checks the types. The text itself goes through the standard library, which can carry file
names that are not valid Unicode.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]
# What decoding malformed text can raise. RecursionError comes from very deeply nested brackets.
MALFORMED = (ValueError, RecursionError, msgspec.ValidationError)


def _write_path(value: object) -> str:
    if not isinstance(value, Path):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return str(value)


def _read_path(_: type, value: Any) -> Path:
    return Path(value)


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_write_path)


def from_plain(plain: object, kind: type[T]) -> T:
    return msgspec.convert(plain, kind, dec_hook=_read_path)


def encode(value: object) -> bytes:
    return json.dumps(to_plain(value)).encode()


def decode(text: bytes, kind: Any) -> Any:
    """Parse JSON as the type `kind`, which may be a union. Bad text raises one of MALFORMED."""
    return from_plain(json.loads(text), kind)
