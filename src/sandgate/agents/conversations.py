"""Builds the command that copies an agent's last conversation into a fork.

Agents keep their conversations by working folder, and a fork has a different folder from the
workspace that it was forked from.
"""

from __future__ import annotations

import re

from msgspec import Struct

from sandgate.base import serialization
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.text import quoted

NONE_FOUND = 3  # The exit code of a copying command that found no conversation to copy.


class Move(Struct, frozen=True):
    """The workspace that a conversation is copied from and the one it goes to, as paths inside."""

    old_root: str
    new_root: str
    below: str = ""  # The folder in which the agent started, relative to the workspace's root.

    @property
    def old(self) -> str:
        return f"{self.old_root}/{self.below}".rstrip("/")

    @property
    def new(self) -> str:
        return f"{self.new_root}/{self.below}".rstrip("/")


class CopyRequest(Struct, frozen=True):
    """The argument of `container/commands/conversation.py`, which does the copying.

    It suits an agent that keeps each conversation as a file with JSON on each line.
    """

    old_root: str
    new_root: str
    pattern: str  # A glob, relative to the home, for the files that may hold the conversation.
    mark: str  # Text that is near the start of a file if its conversation is the old folder's.
    destination: str  # The folder for the copy. If it is empty, the copy goes beside its source.
    names: dict[str, str]  # Further strings to replace in the copy, each with its new value.


def copying(
    move: Move,
    pattern: str,
    *,
    mark: str = "",
    destination: str = "",
    names: dict[str, str] | None = None,
) -> list[str]:
    order = CopyRequest(move.old_root, move.new_root, pattern, mark, destination, names or {})
    return [PYTHON, "-IS", f"{PROGRAMS}/conversation.py", serialization.encode(order).decode()]


def dashed(folder: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", folder)


def working_in(folder: str) -> str:
    """The text by which most agents' conversation files name their working folder."""
    return f'"cwd":{quoted(folder)}'
