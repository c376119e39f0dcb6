"""Finds the workspace that a command means, making it if that command may, and its folders."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sandgate.operations.context import Context
from sandgate.workspace import integrity, lookup
from sandgate.workspace.model import Workspace


def destination(context: Context, ws: Workspace, *, other: bool) -> Path:
    """The sandbox clone; or with `other`, from inside it, the original."""
    if other and context.folder.is_relative_to(ws.clone):
        return ws.original
    with suppress(integrity.CloneGone):  # Only a clone that is not safe to enter is withheld.
        integrity.check(ws)
    return ws.clone


def find_or_make(context: Context, name: str | None, branch: str | None = None) -> Workspace:
    """For a command that runs something, and so needs an engine. `branch` is for a new one."""
    ws = context.find(name)
    if ws:
        return ws
    from sandgate.operations.workspaces import init  # Most commands find one.

    return init.make_on_the_way(context, name, branch=branch, needs_engine=True)


def make_if_first(context: Context, name: str | None, branch: str | None) -> None:
    """Only if the project has no workspace at all."""
    context.find(name)  # It may have one whose record needs repairing.
    siblings, _ = lookup.locate(context.home, context.folder)
    if not siblings:
        from sandgate.operations.workspaces import init

        init.make_on_the_way(context, name, branch=branch, needs_engine=False)
