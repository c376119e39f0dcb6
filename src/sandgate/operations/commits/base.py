"""Notices that the user has moved on to another branch, and makes that the workspace's base."""

from __future__ import annotations

from msgspec import Struct

from sandgate.git.merges import Conflict
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.transfer import base_change


class Drift(Struct, frozen=True):
    base: str
    is_deleted: bool
    current: str | None  # The branch that is checked out, if it can serve as a base.

    @property
    def summary(self) -> str:
        if self.is_deleted:
            return f"this workspace's base branch, {self.base}, has been deleted"
        return f"you have {self.current} checked out, but this workspace works on {self.base}"


def drift(ws: Workspace) -> Drift | None:
    original = Original.of(ws)
    current = original.branch()
    if current == ws.base:
        return None
    is_deleted = not ws.detached and not original.tip(ws.base)
    current = current if current and original.tip(current) else None
    return Drift(ws.base, is_deleted, current) if current or is_deleted else None


def count_unpushed(context: Context, ws: Workspace) -> int:
    with locking.locked(ws, context.reporter):
        return len(base_change.commits_to_carry(ws))


def follow(context: Context, ws: Workspace, branch: str) -> Workspace:
    """Make `branch` the workspace's base, just before an agent starts.

    A conflict is only a warning, since the agent can resolve it.
    """
    # Imported late, since `status` uses this module and needs nothing that `pull` loads.
    from sandgate.operations.commits.pull import pull

    try:
        if branch != ws.base:
            pull(context, ws, branch)
    except Conflict as conflict:
        context.reporter.warn(conflict.summary)
    return ws.reread()
