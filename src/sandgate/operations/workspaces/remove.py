"""`rm`: removes a workspace, unless that would lose work."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError, WouldLoseWork
from sandgate.base.report import Reporter
from sandgate.operations import erase
from sandgate.operations.context import Context
from sandgate.operations.workspaces import ignored_files
from sandgate.sandbox.client import locking, stopping, visits
from sandgate.sandbox.client.connection import Control
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unpushed, unsaved
from sandgate.workspace.sync.syncing import sync


class Cleared(Struct):
    removed: list[str]
    kept: dict[str, list[str]]  # For each workspace that was kept, the reasons why.


def _unsaved_in(ws: Workspace, reporter: Reporter) -> list[str]:
    try:
        with locking.locked(ws, reporter) as running:
            repo = sync(ws, running, thorough=True)
            return unsaved.describe(unpushed.by_ref(repo), unsaved.find(repo))
    except SandgateError as error:
        return [f"whatever it holds, which cannot be listed: {error.summary}"]


def _unsaved_work(ws: Workspace, reporter: Reporter) -> list[str]:
    found = [each.named(loss) for each in ws.repositories() for loss in _unsaved_in(each, reporter)]
    with logs.ignoring(SandgateError):  # A sandbox that does not answer is among those already.
        running = Control.of(ws)
        info = running.describe() if running else None
        if info and info.commands:
            found.append("whatever is running in the sandbox now")
    return found


def _inspect_before_removal(ws: Workspace, reporter: Reporter) -> None:
    if stopping.has_background_work(ws):
        raise SandgateError(
            "an agent is starting in this workspace, or has a turn to come",
            f"run `sandgate stop{ws.flag}` first",
        )
    # `_unsaved_work` meets the same error later, and reports it.
    for each in ws.repositories():
        with logs.ignoring(SandgateError):
            visits.look_inside(each, reporter)


def remove(
    context: Context,
    ws: Workspace,
    *,
    discard_work: bool,
    discard_ignored: bool = False,
    on_losses: Callable[[list[str]], None],
) -> list[str]:
    """Remove the workspace with its members, and return descriptions of the work that was lost.

    `on_losses` is given those descriptions beforehand, and may raise to keep the workspace. Ignored
    files that matter are first copied, unless `discard_ignored` is set.
    """
    reporter = context.reporter
    if not discard_work:
        _inspect_before_removal(ws, reporter)
    elif stopping.has_background_work(ws):
        on_losses(["the agent that is starting there, or has a turn to come"])
        stopping.cancel_background_work(ws)
    if not discard_ignored and (discard_work or not _unsaved_work(ws, reporter)):
        for each in ws.repositories():
            ignored_files.keep_from_sandbox(each, reporter)
    with locking.start_lock(ws):
        ws = ws.reread()  # A start may have added a member meanwhile.
        losses = _unsaved_work(ws, reporter)
        if not losses and stopping.stop(ws):
            losses = _unsaved_work(ws, reporter)
        if losses:
            on_losses(losses)
        if losses and not discard_work:
            raise WouldLoseWork(
                "the workspace holds work that the original lacks",
                f"take it with `agent-push{ws.flag}`, deal with it in"
                f" `sandgate shell{ws.flag}`, or pass --discard-work",
            )
        stopping.stop(ws)
        repositories = ws.repositories()
        with locking.all_locked(repositories):
            for each in () if discard_ignored else repositories:
                ignored_files.keep_from_clone(each, reporter)
            erase.remove(ws.reread(), reporter)
        for each in repositories:
            each.audit("remove", discarded_work=bool(losses))
    return losses


def remove_landed(context: Context, confirm: Callable[[list[str]], None]) -> Cleared:
    """Removes those of the project's workspaces that have nothing to lose.

    `confirm` gets their names, and may raise to keep them.
    """
    siblings = [ws for ws in context.project_workspaces() if not ws.lead]
    cleared = Cleared([], {})
    for ws in siblings:
        try:
            _inspect_before_removal(ws, context.reporter)
            losses = _unsaved_work(ws, context.reporter)
        except SandgateError as error:
            losses = [error.cause]
        if losses:
            cleared.kept[ws.name] = losses
    landed = [ws for ws in siblings if ws.name not in cleared.kept]
    if landed:
        confirm([ws.name for ws in landed])
    for ws in landed:
        late_losses: list[str] = []
        try:
            remove(context, ws, discard_work=False, on_losses=late_losses.extend)
        except SandgateError as error:
            cleared.kept[ws.name] = late_losses or [error.summary]
        else:
            cleared.removed.append(ws.name)
    return cleared
