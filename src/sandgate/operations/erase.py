"""Erases a workspace, with its containers, volumes and databases.

Nothing here checks whether work would be lost. That is the caller's job.
"""

from __future__ import annotations

from sandgate.backends import registry
from sandgate.backends.base import Kind, Resource
from sandgate.base.errors import EngineError
from sandgate.base.report import Reporter
from sandgate.sandbox import run_audit
from sandgate.sandbox.start.sandbox_spec import workspace_labels
from sandgate.services.postgres import registry as databases
from sandgate.workspace.lifecycle import create
from sandgate.workspace.model import Workspace

_KINDS: tuple[Kind, ...] = ("container", "volume")


def resources_of(ws: Workspace) -> list[Resource]:
    """The workspace's containers, and then its volumes.

    Agents' volumes are not among them, since those belong to no workspace.
    """
    if not ws.engine:
        return []
    backend = registry.backend_at(ws.engine)
    return [found for kind in _KINDS for found in backend.list(kind, workspace_labels(ws))]


def remove_volumes(ws: Workspace) -> None:
    for resource in resources_of(ws):
        registry.backend_for(ws.home, ws).remove(resource)


def remove(ws: Workspace, reporter: Reporter) -> None:
    """Erase the workspace and its members. The caller must have stopped its sandbox."""
    run_audit.end_abandoned_runs(ws)
    for member in ws.read_members():
        remove(member, reporter)
    if databases.of_workspace(ws.home, ws.slug):
        from sandgate.services.postgres import tasks  # The database driver is slow to load.

        tasks.drop_all(ws, reporter)
    try:
        remove_volumes(ws)
    except EngineError as error:
        reporter.warn(f"its volumes stay until `sandgate gc`: {error.cause}")
    if not ws.scratch:
        ws.home.conflicts_of(ws.original).unlink(missing_ok=True)
    create.erase(ws)
