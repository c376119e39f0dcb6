"""The sub-folder that a command was given in, and whether the command starts there."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from sandgate.workspace.model import Workspace


class Place(Struct, frozen=True):
    below: str = ""  # From the project's root.
    here: bool | None = None  # None leaves it to the `start_in` setting.

    @classmethod
    def of(cls, ws: Workspace, folder: Path, here: bool | None) -> Place:
        """`folder` may be in the original or in the clone."""
        return cls.under((ws.clone, ws.original), folder, here)

    @classmethod
    def under(cls, roots: Iterable[Path], folder: Path, here: bool | None) -> Place:
        for root in roots:
            if folder.is_relative_to(root):
                return cls("/".join(folder.relative_to(root).parts), here)
        return cls("", here)

    def folder(self, start_in: str) -> str:
        """Empty for the root."""
        starts_here = start_in == "here" if self.here is None else self.here
        return self.below if starts_here else ""


AT_ROOT = Place()
