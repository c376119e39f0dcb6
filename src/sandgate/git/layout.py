"""Finds a repository's git dirs without running git. Only for the user's own repositories."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base import logs


def git_dirs(root: Path) -> tuple[Path, Path]:
    """The git dir of this working tree, and the one that it shares with other worktrees."""
    own = common = root / ".git"
    with logs.ignoring(OSError):  # In a linked worktree or a submodule, `.git` is a file.
        own = common = root / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
        common = own / os.fsdecode((own / "commondir").read_bytes()).strip()
    return own, common
