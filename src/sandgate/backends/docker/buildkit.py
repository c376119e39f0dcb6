"""Turns what BuildKit reports during a build into the classic builder's events. Pure.

Its reports are protocol buffers, of which only two fields of text are needed.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sandgate.base.serialization import Json

# Field numbers of `StatusResponse`, `Vertex` and `VertexLog`, in BuildKit's control.proto.
_STEPS, _LOGS, _STEP_NAME, _LOG_TEXT = 1, 3, 3, 4
_NUMBER, _BYTES = 0, 2
_STABLE_SYNTAX = re.compile(
    rb"(?im)^#\s*syntax\s*=\s*(docker\.io/)?docker/dockerfile(:[\d.]+|:latest)?\s*\n"
)


def with_built_in_syntax(dockerfile: bytes) -> bytes:
    """The engine has the stable syntax built in, so it need not be downloaded."""
    return _STABLE_SYNTAX.sub(b"", dockerfile, count=1)


def _fields(message: bytes, wanted: int) -> Iterator[bytes]:
    at = 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while at < len(message):
            byte, at = message[at], at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                break
        return value

    while at < len(message):
        field, kind = divmod(number(), 8)
        size = number()
        if kind == _BYTES:
            if field == wanted:
                yield message[at : at + size]
            at += size
        elif kind != _NUMBER:
            return


def as_classic(events: Iterable[Any]) -> Iterator[Json]:
    named = set[bytes]()
    for event in events:
        if event.get("id") != "moby.buildkit.trace":
            yield event
            continue
        report = base64.b64decode(event.get("aux") or "")
        names = [name for step in _fields(report, _STEPS) for name in _fields(step, _STEP_NAME)]
        logged = [text for log in _fields(report, _LOGS) for text in _fields(log, _LOG_TEXT)]
        for text in (*(name for name in dict.fromkeys(names) if name not in named), *logged):
            yield {"stream": text.decode(errors="replace")}
        named.update(names)
