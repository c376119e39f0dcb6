"""Finishes an upgrade, or a rebuild that was cut short. No container may be running."""

from __future__ import annotations

from sandgate.base.report import Reporter
from sandgate.workspace import integrity
from sandgate.workspace.lifecycle import upgrade
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import restart


def finish(ws: Workspace, reporter: Reporter) -> None:
    """The caller holds the lock. A clone that is not sound must first be restored."""
    upgrade.convert_record(ws.reread())
    try:
        integrity.check(ws)
    except (integrity.CloneGone, integrity.Tampered):
        return
    if ws.paths.upgrading.exists():
        upgrade.finish(ws, reporter)
    if ws.paths.restart_journal.exists():
        restart.finish(ws.reread())
