"""Brings the original's commits into the sandbox: on top of its work, or in place of it."""

from __future__ import annotations

from msgspec import Struct

from sandgate.operations.context import Context
from sandgate.sandbox.client import entry, locking, visits
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.lifecycle import rebuild
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.transfer import base_change
from sandgate.workspace.transfer import pull as pulling
from sandgate.workspace.transfer import reset as resetting
from sandgate.workspace.transfer.pull import Pulled


class Reset(Struct):
    head: str | None
    kept: str | None  # The ref that holds what was dropped.


def _put_hide_in_force(context: Context, ws: Workspace) -> None:
    """Apply any change to the `hide` setting, before more commits enter the sandbox."""
    visits.fetch_unsynced(ws, context.reporter)
    hide = context.settings_for(ws).settings.hide
    if not TransferHistory.load(ws).follows(hide):
        visits.look_inside(ws, context.reporter)
        with locking.start_lock(ws), locking.locked(ws) as running:
            rebuild.apply_hide(ws, hide, context.reporter, running=bool(running))


def pull(context: Context, ws: Workspace, branch: str | None) -> Pulled:
    """Bring the base branch's commits into the sandbox. With `branch`, make that the base first."""
    reporter = context.reporter
    _put_hide_in_force(context, ws)
    with locking.locked(ws, reporter) as running:
        try:
            if branch and branch != ws.base:
                return base_change.change(ws, running, reporter, branch)
            return pulling.pull(ws, running, reporter)
        finally:
            for notice in AgentRepo(ws, running).take_notices():
                reporter.warn(notice)


def reset(context: Context, ws: Workspace) -> Reset:
    reporter = context.reporter
    _put_hide_in_force(context, ws)
    visits.look_inside(ws, reporter)
    with entry.locked_inside(ws, reporter) as running:
        kept = resetting.reset(ws, running, reporter)
    return Reset(clone_git(ws).resolve("HEAD"), kept)
