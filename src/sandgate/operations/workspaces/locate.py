"""Finds the workspace that a command means, or makes it. Also the folder that `path` prints."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sandgate.operations.context import Context
from sandgate.workspace import integrity, lookup
from sandgate.workspace.model import Workspace


def destination(context: Context, ws: Workspace, *, other: bool) -> Path:
    """The clone's folder. With `other`, the original's instead if the user is in the clone."""
    if other and context.folder.is_relative_to(ws.clone):
        return ws.original
    # A clone that has been tampered with is refused. One that is merely gone is no danger.
    with suppress(integrity.CloneGone):
        integrity.check(ws)
    return ws.clone


def find_or_make(context: Context, name: str | None, branch: str | None = None) -> Workspace:
    """Find the workspace for a command that runs something, or make it if an engine is available.

    `branch` is the base of the workspace if it has to be made.
    """
    ws = context.find(name)
    if ws:
        return ws
    # Imported late, since most commands find an existing workspace.
    from sandgate.operations.workspaces import init

    return init.make_for_command(context, name, branch=branch, needs_engine=True)


def make_if_first(context: Context, name: str | None, branch: str | None) -> None:
    """Make the workspace, but only if the project has no workspace at all."""
    context.find(name)  # This repairs a damaged record, which would hide an existing workspace.
    siblings, _ = lookup.locate(context.home, context.folder)
    if not siblings:
        from sandgate.operations.workspaces import init

        init.make_for_command(context, name, branch=branch, needs_engine=False)
