"""The sub-folder in which the user typed a command, and whether it starts there inside too."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from sandgate.workspace.model import Workspace


class Place(Struct, frozen=True):
    below: str = ""  # The sub-folder, relative to the project's root.
    # Whether to start in that sub-folder. None leaves the choice to the `start_in` setting.
    here: bool | None = None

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
        """The folder to start in, relative to the project's root.

        It is empty for the root itself.
        """
        starts_here = start_in == "here" if self.here is None else self.here
        return self.below if starts_here else ""


AT_ROOT = Place()
