"""The stored record of what the user approved in a project's files."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import Home


class Trust(Struct):
    # Every `hide` and `deny` entry that the file has held since it was last approved.
    hide: list[str] = []
    deny: list[str] = []
    # The unapproved versions of the file since then that added a restriction, each as its bytes in
    # hexadecimal.
    restricting: list[str] = []
    fingerprint: str | None = None  # The approved file's hash. None if no file was approved.
    content: str = ""  # The approved file's bytes, in hexadecimal.
    # The fingerprints of an approved devcontainer.json, and of the files that it builds from.
    devcontainer: str | None = None
    devcontainer_build: str | None = None
    # For each committed file that seems to hold a secret: whether the user lets it in.
    secret_files: dict[str, bool] = {}

    @property
    def has_settings(self) -> bool:
        """Whether the project has had a settings file that still counts."""
        return bool(self.fingerprint or self.hide or self.deny or self.restricting)


def read(home: Home, original: Path) -> Trust | None:
    return storage.read(home.trust(original), Trust)


def editing(home: Home, original: Path) -> AbstractContextManager[Trust]:
    home.make(home.projects)
    return storage.edit(home.trust(original), Trust)


def carry(home: Home, old: Path, new: Path) -> None:
    """Copies the record for a project that has moved, so that its restrictions still hold."""
    record = read(home, old)
    if record and not read(home, new):
        storage.write(home.trust(new), record)
