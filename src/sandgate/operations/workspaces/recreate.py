"""`recreate`: destroys all that the agent could write, and keeps its commits and files."""

from __future__ import annotations

from sandgate.backends import registry
from sandgate.base import logs
from sandgate.base.container_paths import WORKSPACES
from sandgate.base.errors import EngineError, SandgateError, WouldLoseWork
from sandgate.base.report import Reporter
from sandgate.config.schema import Settings
from sandgate.operations import erase
from sandgate.operations.context import Context
from sandgate.operations.workspaces import ignored_files
from sandgate.sandbox.client import locking, stopping, visits
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.protocol import runs
from sandgate.workspace import integrity
from sandgate.workspace.lifecycle import rebuild, unhide
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.settings import settings_for
from sandgate.workspace.sync import reinit, state
from sandgate.workspace.sync.syncing import sync


def _is_at_work(ws: Workspace) -> bool:
    if runs.live(ws.paths) or stopping.has_background_work(ws):
        return True
    with logs.ignoring(SandgateError):  # A sandbox that does not answer is a reason to recreate it.
        running = Control.of(ws)
        info = running.describe() if running else None
        return bool(info and info.commands)
    return False


def _restore_clone(ws: Workspace, reporter: Reporter) -> None:
    """Stop the sandbox, and restore a clone that is gone or has been tampered with."""
    with locking.start_lock(ws):
        stopping.stop(ws, reporter)
        with locking.locked(ws):
            try:
                integrity.check(ws)
            except (integrity.CloneGone, integrity.Tampered):
                restore(ws, reporter)


def _bring_all_work_to_clone(ws: Workspace, reporter: Reporter) -> None:
    visits.look_inside(ws, reporter)
    now = state.read(ws)
    if now.files.unreadable or now.damage:
        visits.visit(ws, reporter, f"chmod -R u+rwX {WORKSPACES}")


def _remove_volumes(ws: Workspace, settings: Settings, reporter: Reporter) -> None:
    try:
        erase.remove_volumes(ws)
    except EngineError as error:
        # If the workspace stays on this engine, its next sandbox would get the old volumes back,
        # and so would not be clean.
        if ws.engine and registry.current_endpoint(ws.home, settings).url == ws.engine.url:
            raise
        reporter.warn(f"the old engine keeps this workspace's volumes: {error.cause}")
    paths = ws.paths
    records_of_volumes = (
        paths.setup_done,
        paths.copied,
        paths.made_by_setup,
        paths.has_downloads,
        paths.engine_running,
    )
    for record in records_of_volumes:
        record.unlink(missing_ok=True)


def recreate(context: Context, ws: Workspace, *, discard_work: bool) -> Workspace:
    """Give the workspace a new volume and home, on the engine that is now configured."""
    reporter = context.reporter
    if not discard_work and _is_at_work(ws):
        raise WouldLoseWork(
            "an agent or a command is running in this sandbox, and `recreate` would end it",
            f"wait for it, run `sandgate stop{ws.flag}` first, or pass --discard-work",
        )
    stopping.cancel_background_work(ws)
    settings = context.settings_for(ws).settings
    repositories = ws.repositories()  # They are all in the one volume.
    for each in repositories:
        _restore_clone(each, reporter)
    for each in repositories:
        _bring_all_work_to_clone(each, reporter)
    if not discard_work:
        # Check first, so that no ignored files are copied if `recreate` is going to refuse.
        for each in repositories:
            with naming(each), locking.locked(each) as running:
                rebuild.require_nothing_at_risk(sync(each, running, thorough=True))
        for each in repositories:
            ignored_files.keep_from_sandbox(each.reread(), reporter)
    with locking.start_lock(ws):
        stopping.stop(ws)
        repositories = ws.reread().repositories()
        with locking.all_locked(repositories):
            saved = [
                rebuild.save_all_work(each, reporter, discard=discard_work) for each in repositories
            ]
            for repo in saved:
                reinit.begin(repo, dropped=[])
            _remove_volumes(repositories[0], settings, reporter)
            for each in repositories:
                each = each if each.scratch else each.save(engine=None)
                rebuild.apply_hide(each, settings_for(each).settings.hide, reporter, running=False)
                unhide.restore_history(each, reporter)
    return ws.reread()
