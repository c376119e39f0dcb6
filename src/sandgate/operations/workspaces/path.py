"""Says where a workspace's two clones are."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sandgate.operations.context import Context
from sandgate.workspace import integrity
from sandgate.workspace.model import Workspace


def destination(context: Context, ws: Workspace, *, other: bool) -> Path:
    """The sandbox clone; or with `other`, from inside it, the original."""
    if other and context.folder.is_relative_to(ws.clone):
        return ws.original
    with suppress(integrity.CloneGone):  # Only a clone that is not safe to enter is withheld.
        integrity.check(ws)
    return ws.clone
