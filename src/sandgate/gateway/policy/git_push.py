"""Reads which refs a push would change, from the lines that come before its pack. Pure."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

MAX_COMMANDS = 256 * 1024  # Bytes.
_COMMAND = re.compile(rb"(?:[0-9a-f]{40,64} ){2}([^\s\0]+)(?:\0([^\n]*))?\n?")
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40,64}\n?")


class PushCommands(Struct, frozen=True):
    refs: list[str]
    capabilities: list[bytes]


def parse(start: bytes) -> PushCommands | None:
    """Parses the start of a push's body. Returns None if more bytes are needed.

    Raises ValueError for anything but a plain list of ref updates, such as a signed push.
    """
    push, at = PushCommands([], []), 0
    while len(start) >= at + 4:
        if not re.fullmatch(rb"[0-9a-f]{4}", start[at : at + 4]):
            raise ValueError("it is not in git's form")
        size = int(start[at : at + 4], 16)
        if not size:
            return push
        if len(start) < at + size:
            break
        line = start[at + 4 : at + size]
        command = _COMMAND.fullmatch(line)
        if command:
            push.refs.append(command[1].decode(errors="replace"))
            push.capabilities.extend((command[2] or b"").split())
        elif not _SHALLOW.fullmatch(line):
            raise ValueError("it has a line that changes no ref")
        at += size
    if len(start) > MAX_COMMANDS:
        raise ValueError("it changes too many refs")
    return None


def is_allowed(ref: str, patterns: Sequence[str]) -> bool:
    branch = ref.removeprefix("refs/heads/")
    is_branch = branch != ref and ".." not in branch
    return is_branch and any(fnmatchcase(branch, pattern) for pattern in patterns)


def _line(content: bytes) -> bytes:
    return b"%04x%s" % (len(content) + 4, content)


def rejection(push: PushCommands, reason: str) -> bytes:
    """The reply that makes git show the reason beside each ref."""
    lines = ["unpack ok\n", *(f"ng {ref[:1000]} {reason[:1000]}\n" for ref in push.refs)]
    report = [*(_line(text.encode()) for text in lines), b"0000"]
    if b"side-band-64k" in push.capabilities:
        report = [*(_line(b"\1" + part) for part in report), b"0000"]
    return b"".join(report)
