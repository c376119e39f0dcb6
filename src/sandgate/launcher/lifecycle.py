"""Emptying and removing a workspace, with what it has on its engine and its database server."""

from __future__ import annotations

from sandgate.backends import registry
from sandgate.backends.base import Kind, Resource
from sandgate.config.load import Loaded
from sandgate.container_paths import WORKSPACES
from sandgate.errors import EngineError
from sandgate.launcher import access, ignored_files, visits
from sandgate.launcher.start.sandbox_spec import workspace_labels
from sandgate.report import Reporter
from sandgate.services.postgres import registry as databases
from sandgate.workspace import integrity
from sandgate.workspace.lifecycle import create, rebuild, unhide
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import state
from sandgate.workspace.sync.syncing import sync

_KINDS: tuple[Kind, ...] = ("container", "volume")


def resources_of(ws: Workspace) -> list[Resource]:
    """Its containers, and then its volumes. Agents' volumes belong to no workspace."""
    if not ws.engine:
        return []
    backend = registry.backend_at(ws.engine)
    return [found for kind in _KINDS for found in backend.list(kind, workspace_labels(ws))]


def remove_volumes(ws: Workspace) -> None:
    for resource in resources_of(ws):
        registry.backend_for(ws.home, ws).remove(resource)


def remove(ws: Workspace, reporter: Reporter) -> None:
    """The sandbox must be stopped."""
    if databases.of_workspace(ws.home, ws.slug):
        from sandgate.services.postgres import tasks  # The database driver is slow to load.

        tasks.drop_all(ws, reporter)
    try:
        remove_volumes(ws)
    except EngineError as error:
        reporter.warn(f"its volumes stay until `sandgate gc`: {error.cause}")
    create.erase(ws)


def _recover_all(ws: Workspace, loaded: Loaded, reporter: Reporter) -> None:
    """Stop the sandbox, make the clone sound, and get into it all that the agent's side has."""
    with access.starting(ws):
        access.stop(ws, reporter)
        with access.locked(ws):
            try:
                integrity.check(ws)
            except (integrity.CloneGone, integrity.Tampered):
                restore(ws, reporter)
    visits.look_inside(ws, reporter, loaded=loaded)
    now = state.read(ws)
    if now.files.unreadable or now.damage:
        visits.visit(ws, reporter, f"chmod -R u+rwX {WORKSPACES}", loaded=loaded)


def _empty_engine(ws: Workspace, loaded: Loaded, reporter: Reporter) -> None:
    try:
        remove_volumes(ws)
    except EngineError as error:
        # On the same engine the old home would come back, and "clean" would be untrue.
        if ws.engine and registry.current_endpoint(ws.home, loaded.settings).url == ws.engine.url:
            raise
        reporter.warn(f"the old engine keeps this workspace's volumes: {error.cause}")


def recreate(ws: Workspace, loaded: Loaded, reporter: Reporter, *, discard: bool) -> Workspace:
    """Destroy what the agent could write, and move to the engine that is now asked for."""
    _recover_all(ws, loaded, reporter)
    if not discard:
        with access.locked(ws) as running:  # If it is going to refuse, nothing needs a copy.
            rebuild.require_nothing_at_risk(sync(ws, running, thorough=True))
        ignored_files.keep_from_sandbox(ws.reread(), reporter, loaded)
    with access.starting(ws):
        access.stop(ws)
        with access.locked(ws):
            ws = ws.reread()
            rebuild.recreate(ws, reporter, discard=discard)
            _empty_engine(ws, loaded, reporter)
            paths = ws.paths
            for record in (
                paths.setup_done,
                paths.copied,
                paths.made_by_setup,
                paths.has_downloads,
                paths.engine_running,
            ):
                record.unlink(missing_ok=True)
            if not ws.scratch:
                ws = ws.save(engine=None)
            rebuild.apply_hide(ws, loaded.settings.hide, reporter, running=False)
            unhide.restore_history(ws, reporter)
    return ws
