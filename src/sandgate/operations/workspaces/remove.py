"""Destroys what the agent could write: to rebuild it, or for good."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from sandgate.errors import SandgateError
from sandgate.launcher import access, lifecycle, visits
from sandgate.operations.context import Context
from sandgate.report import Reporter
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unpushed, unsaved
from sandgate.workspace.sync.syncing import sync


def recreate(context: Context, ws: Workspace, *, discard_work: bool) -> Workspace:
    loaded = context.settings_of(ws.original)
    return lifecycle.recreate(ws, loaded, context.reporter, discard=discard_work)


def _unsaved_work(ws: Workspace, reporter: Reporter) -> list[str]:
    try:
        with access.locked(ws, reporter) as running:
            repo = sync(ws, running, thorough=True)
            found = unsaved.describe(unpushed.by_ref(repo), unsaved.find(repo))
            info = running.describe() if running else None
    except SandgateError as error:
        return [f"whatever it holds, which cannot be listed: {error.summary}"]
    if info and info.commands:
        found.append("whatever is running in the sandbox now")
    return found


def remove(
    context: Context,
    ws: Workspace,
    *,
    discard_work: bool,
    on_losses: Callable[[list[str]], None],
) -> list[str]:
    """Returns what was lost. `on_losses` hears of that first, and may raise to keep it."""
    reporter = context.reporter
    if not discard_work:
        with suppress(SandgateError):  # The listing meets the same obstacle, and names it.
            visits.look_inside(ws, reporter)
    with access.starting(ws):
        losses = _unsaved_work(ws, reporter)
        if not losses and access.stop(ws):
            losses = _unsaved_work(ws, reporter)
        if losses:
            on_losses(losses)
        if losses and not discard_work:
            raise SandgateError(
                "the workspace holds work that the original lacks",
                f"take it with `agent-push{ws.flag}`, deal with it in"
                f" `sandgate shell{ws.flag}`, or pass --discard-work",
            )
        access.stop(ws)
        with access.locked(ws):
            lifecycle.remove(ws.reread(), reporter)
    return losses
