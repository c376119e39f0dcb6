"""Unlocks and removes folders that the agent could write, however deep and whatever their modes.

This uses `rm` and `chmod`, neither of which follows a link inside the folder. No container may be
using the folder meanwhile.
"""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base import process
from sandgate.base.errors import SandgateError


def _run(*argv: str) -> process.Result:
    return process.run(argv, env={"PATH": os.defpath}, cwd=Path("/"))


def make_writable(path: Path) -> None:
    """Give the owner back the right to read and change everything in a tree."""
    _run("chmod", "-R", "u+rwX", str(path))


def remove_tree(path: Path) -> None:
    if os.path.lexists(path) and _run("rm", "-rf", str(path)).code:
        make_writable(path)
        if (result := _run("rm", "-rf", str(path))).code:
            raise SandgateError(f"cannot remove {path}: {result.message}", "remove it by hand")
