"""Where Sandgate keeps its settings and state."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import NamedTuple


def digest(text: str, length: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


def user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # An id that the system has no name for.
        return str(os.getuid())


class Home(NamedTuple):
    config: Path
    state: Path
    default_work_dir: Path

    @classmethod
    def find(cls) -> Home:
        if moved := os.environ.get("SANDGATE_HOME"):
            return cls.under(Path(moved).expanduser())
        import platformdirs

        return cls(
            platformdirs.user_config_path("sandgate").resolve(),
            platformdirs.user_state_path("sandgate").resolve() / "state",
            Path.home() / "sandboxes",
        )

    @classmethod
    def under(cls, root: Path) -> Home:
        root = root.resolve()
        return cls(root, root / "state", root / "work")

    @property
    def owner(self) -> str:
        """The value of the `sandgate` label on whatever belongs to this state folder.

        The machine's name is part of it, since two machines may share a remote engine. It is
        recorded on first use, so that renaming the machine does not orphan the volumes.
        """
        file = self.folder() / "owner"
        if not file.exists():
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_text(digest(f"{os.uname().nodename}:{self.state}", 10))
            draft.replace(file)
        return file.read_text()

    def folder(self, *parts: str) -> Path:
        """A folder of the state, made on demand and closed to other users."""
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.state.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path
