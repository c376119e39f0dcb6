"""Starts a sandbox for a moment, to fetch what only a running one can show."""

from __future__ import annotations

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.sandbox.client import connection, entry, locking
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace import integrity
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import state


def visit(ws: Workspace, reporter: Reporter, script: str = "") -> None:
    """Enter the sandbox just long enough to run `script`, and for the sync that ends a session."""
    try:
        with entry.enter(ws, reporter, Purpose.LOOK) as session:
            if script:
                session.control.run(["sh", "-c", script])
            session.leave()
    except SandgateError as error:
        reporter.warn(f"cannot fetch the agent's latest work: {error.cause}")


def fetch_unsynced(ws: Workspace, reporter: Reporter) -> None:
    """If the sandbox ended before its last sync, start it again so that it can sync."""
    if ws.needs_upgrade:
        locking.wait_until_settled(ws)
    if not connection.is_supervised(ws) and state.read(ws).may_hold_more:
        integrity.check(ws)
        visit(ws, reporter)


def look_inside(ws: Workspace, reporter: Reporter) -> None:
    """Start a stopped sandbox if it may hold work that the host has not seen.

    Call this before destroying any of the agent's files.
    """
    if locking.needs_look_inside(ws):
        visit(ws, reporter)
