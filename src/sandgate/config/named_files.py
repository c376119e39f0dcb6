"""Files of the original that the settings name, and that git does not carry."""

from __future__ import annotations

from pathlib import Path

from sandgate.base.errors import UsageError
from sandgate.base.text import printable


def locate(original: Path, name: str, setting: str) -> Path:
    """The path of a file that `setting` names in the original. The file may not exist.

    A symbolic link is refused, since a link that an agent has pushed could lead to any file.
    """
    path = original.resolve() / name
    if path.resolve() != path:
        raise UsageError(
            f"`{setting}` names {printable(name)}, which is a link or is behind one",
            "name the file itself, or put a copy in the link's place",
        )
    return path


def missing(name: str, setting: str) -> str:
    return f"`{setting}` names {printable(name)}, which the original does not have"
