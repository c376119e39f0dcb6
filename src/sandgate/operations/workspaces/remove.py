"""Destroys what the agent could write: to rebuild it, or for good."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from sandgate import locks
from sandgate.errors import SandgateError, WouldLoseWork
from sandgate.launcher import access, ignored_files, lifecycle, visits
from sandgate.launcher.client import Control
from sandgate.operations.context import Context
from sandgate.protocol import runs
from sandgate.report import Reporter
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unpushed, unsaved
from sandgate.workspace.sync.syncing import sync


class Cleared(Struct):
    removed: list[str]
    kept: dict[str, list[str]]  # What each would have lost.


def _is_at_work(ws: Workspace) -> bool:
    if runs.live(ws.paths) or locks.is_held(ws.paths.background_start):
        return True
    with suppress(SandgateError):  # One that does not answer is what `recreate` is there to mend.
        running = Control.of(ws)
        info = running.describe() if running else None
        return bool(info and info.commands)
    return False


def recreate(context: Context, ws: Workspace, *, discard_work: bool) -> Workspace:
    if not discard_work and _is_at_work(ws):
        raise WouldLoseWork(
            "an agent or a command is running in this sandbox, and `recreate` would end it",
            f"wait for it, run `sandgate stop{ws.flag}` first, or pass --discard-work",
        )
    access.cancel_background_start(ws)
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


def _look_first(ws: Workspace, reporter: Reporter) -> None:
    if locks.is_held(ws.paths.background_start):
        raise SandgateError(
            "an agent is starting in this workspace", f"run `sandgate stop{ws.flag}` first"
        )
    with suppress(SandgateError):  # The listing meets the same obstacle, and names it.
        visits.look_inside(ws, reporter)


def remove(
    context: Context,
    ws: Workspace,
    *,
    discard_work: bool,
    discard_ignored: bool = False,
    on_losses: Callable[[list[str]], None],
) -> list[str]:
    """Returns what was lost. `on_losses` hears of that first, and may raise to keep it.

    Ignored files that matter are first copied, unless `discard_ignored` is set.
    """
    reporter = context.reporter
    if not discard_work:
        _look_first(ws, reporter)
    elif locks.is_held(ws.paths.background_start):
        on_losses(["the agent that is starting there"])
        access.cancel_background_start(ws)
    if not discard_ignored and (discard_work or not _unsaved_work(ws, reporter)):
        ignored_files.keep_from_sandbox(ws, reporter)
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
            if not discard_ignored:
                ignored_files.keep_from_clone(ws, reporter)
            lifecycle.remove(ws.reread(), reporter)
    return losses


def remove_landed(context: Context, confirm: Callable[[list[str]], None]) -> Cleared:
    """Removes those of the project's workspaces that have nothing to lose.

    `confirm` gets their names, and may raise to keep them.
    """
    siblings = context.siblings()
    cleared = Cleared([], {})
    for ws in siblings:
        try:
            _look_first(ws, context.reporter)
            losses = _unsaved_work(ws, context.reporter)
        except SandgateError as error:
            losses = [error.cause]
        if losses:
            cleared.kept[ws.name] = losses
    landed = [ws for ws in siblings if ws.name not in cleared.kept]
    if landed:
        confirm([ws.name for ws in landed])
    for ws in landed:
        late: list[str] = []
        try:
            remove(context, ws, discard_work=False, on_losses=late.extend)
        except SandgateError as error:
            cleared.kept[ws.name] = late or [error.summary]
        else:
            cleared.removed.append(ws.name)
    return cleared
