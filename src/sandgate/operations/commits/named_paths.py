"""Reads the paths that the user names to `push` and `review`."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base.errors import UsageError
from sandgate.base.text import printable
from sandgate.operations.context import Context
from sandgate.sandbox.place import Place
from sandgate.workspace.model import Workspace
from sandgate.workspace.transfer.split import NamedPath


def named_path(context: Context, ws: Workspace, typed: str) -> NamedPath:
    """A path counts from the current folder, as in git, or from the root, as `diff` lists it."""
    below, meanings = Place.of(ws, context.folder, None).below, []
    for root in (ws.original, ws.clone):
        starts = [root / below] if typed.partition("/")[0] in (".", "..") else [root / below, root]
        for start in starts:
            whole = Path(os.path.normpath(start / typed))
            if whole.is_relative_to(root):
                meanings.append("/".join(whole.relative_to(root).parts))
    if not typed or not meanings:
        raise UsageError(
            f"'{printable(typed)}' is no path in the project", "see `sandgate diff --stat`"
        )
    return NamedPath(typed, list(dict.fromkeys(meanings)))
