"""Finds a project's devcontainer.json, and puts what it sets below the user's settings."""

from __future__ import annotations

import hashlib
from pathlib import Path

from msgspec import Struct

from sandgate.base.errors import UsageError
from sandgate.config.devcontainer.model import Devcontainer
from sandgate.config.document import read_bounded
from sandgate.config.layers import Layer, Setting

USUAL_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_SETUP, _PUBLISH = ("setup",), ("network", "publish")


class File(Struct, frozen=True):
    path: Path
    content: bytes
    root: Path

    @property
    def fingerprint(self) -> str:
        """A hash of the file's content and location, since paths in the file are relative to it."""
        place = bytes(self.path.relative_to(self.root))
        return hashlib.sha256(place + b"\0" + self.content).hexdigest()

    def read(self) -> Devcontainer:
        from sandgate.config.devcontainer import reader  # Few projects need its parser.

        return reader.read(self.path, self.content, self.root)


def locate(original: Path, setting: str | bool) -> Path | None:
    """The path of the project's devcontainer.json. `setting` is `image.devcontainer`."""
    if setting == "auto":
        named = sorted(original.glob(".devcontainer/*/devcontainer.json"))
        named.sort(key=lambda path: path.parent.name != "default")
        usual = (*(original / place for place in USUAL_PLACES), *named)
        return next((path for path in usual if path.is_file()), None)
    if not isinstance(setting, str):
        return None
    path = original / setting
    return path / "devcontainer.json" if path.is_dir() else path


def load(path: Path, original: Path) -> File:
    if not path.resolve().is_relative_to(original.resolve()):
        raise UsageError(f"{path} is a link that leaves the repository", "make it a file")
    return File(path, read_bounded(path), original)


def merge_under(layer: Layer, found: Devcontainer) -> Layer:
    """Adds what a devcontainer.json sets to a layer of settings.

    The settings win over the file's variables and ports. The file's commands run before `setup`.
    """
    origin = str(found.path)
    joined = {("env", name): Setting(text, origin) for name, text in found.env.items()} | layer
    if found.setup:
        own = layer.get(_SETUP)
        joined[_SETUP] = (
            Setting(f"{found.setup}\n{own.value}", f"{origin}, {own.origin}")
            if own
            else Setting(found.setup, origin)
        )
    if found.ports:
        own = layer.get(_PUBLISH)
        joined[_PUBLISH] = (
            Setting((*found.ports, *own.value), f"{origin}, {own.origin}")
            if own
            else Setting(tuple(found.ports), origin)
        )
    return joined
