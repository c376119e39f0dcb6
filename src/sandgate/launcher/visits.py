"""Starts a sandbox for a moment, to fetch what only a running one can show."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sandgate.errors import SandgateError
from sandgate.launcher import access, entry
from sandgate.protocol.control import NO_STEP
from sandgate.report import Reporter
from sandgate.workspace import integrity
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import state

if TYPE_CHECKING:
    from sandgate.config.load import Loaded


def visit(
    ws: Workspace, reporter: Reporter, script: str = "", *, loaded: Loaded | None = None
) -> None:
    """Just long enough to run `script`, and for the sync at its end."""
    try:
        with entry.enter(
            ws, reporter, loaded=loaded, rescue=True, only_looking=True, steps=NO_STEP
        ) as session:
            if script:
                session.control.run(["sh", "-c", script])
            session.leave()
    except SandgateError as error:
        reporter.warn(f"cannot fetch the agent's latest work: {error.cause}")


def fetch_unsynced(ws: Workspace, reporter: Reporter) -> None:
    """If a sandbox ended before its last sync, start it for one."""
    if ws.needs_upgrade:
        access.settle(ws)
    if not access.is_supervised(ws) and state.read(ws).may_hold_more:
        integrity.check(ws)
        visit(ws, reporter)


def look_inside(ws: Workspace, reporter: Reporter, *, loaded: Loaded | None = None) -> None:
    """Before anything of the agent's is destroyed."""
    if access.needs_look_inside(ws):
        visit(ws, reporter, loaded=loaded)
