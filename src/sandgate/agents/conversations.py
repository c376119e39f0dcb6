"""Agents keep their conversations by folder, and a fork has another folder than its source."""

from __future__ import annotations

import re

from msgspec import Struct

from sandgate.base import serialization
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.text import quoted

NONE_FOUND = 3  # The exit code of a command that was to copy one.


class Move(Struct, frozen=True):
    """Each is a path inside."""

    old_root: str
    new_root: str
    below: str = ""  # Where the agent started, from the root.

    @property
    def old(self) -> str:
        return f"{self.old_root}/{self.below}".rstrip("/")

    @property
    def new(self) -> str:
        return f"{self.new_root}/{self.below}".rstrip("/")


class Copying(Struct, frozen=True):
    """For an agent that keeps a conversation as a file with JSON on each line."""

    old_root: str
    new_root: str
    pattern: str  # Matches the files that it may be in, from the home.
    mark: str  # Text near the start of each of the old folder's.
    destination: str  # The folder for the copy, unless that goes beside it.
    names: dict[str, str]  # Further values that change.


def copying(
    move: Move,
    pattern: str,
    *,
    mark: str = "",
    destination: str = "",
    names: dict[str, str] | None = None,
) -> list[str]:
    order = Copying(move.old_root, move.new_root, pattern, mark, destination, names or {})
    return [PYTHON, "-IS", f"{PROGRAMS}/conversation.py", serialization.encode(order).decode()]


def dashed(folder: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", folder)


def working_in(folder: str) -> str:
    """The mark that most agents' files have."""
    return f'"cwd":{quoted(folder)}'
