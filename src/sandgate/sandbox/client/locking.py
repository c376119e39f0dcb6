"""Locks a workspace, whether its sandbox is starting, running, stopping or stopped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from sandgate.base import locks
from sandgate.base.errors import SandgateError
from sandgate.base.report import QUIET, Reporter
from sandgate.sandbox.client.connection import Control, is_supervised
from sandgate.sandbox.client.stopping import Poller, is_stopped, stop
from sandgate.workspace.model import Workspace, lock_all

_SETTLING_TIMEOUT = 120
_QUIET_WAIT = 5


def start_lock(ws: Workspace) -> AbstractContextManager[object]:
    """The lock held by a command that starts the sandbox, or that must keep it from starting."""
    return locks.hold(ws.sandbox.start_lock, locks.Rank.START)


def _try_lock(ws: Workspace, stack: ExitStack) -> bool:
    try:
        stack.enter_context(ws.lock(wait=False))
    except BlockingIOError:
        return False
    except FileNotFoundError:
        ws.reread()  # If the workspace has been removed, this raises an error that says so.
        raise
    return True


def _stop_if_from_before_upgrade(ws: Workspace, reporter: Reporter) -> None:
    if ws.needs_upgrade and is_supervised(ws):
        reporter.note("stopping the sandbox, which an earlier Sandgate started; its work is kept")
        stop(ws, reporter)


def _finish_upgrade_or_rebuild(ws: Workspace, reporter: Reporter) -> None:
    if ws.needs_upgrade or ws.paths.reinit_journal.exists():
        # Imported late, since it loads all the code of a sync.
        from sandgate.workspace.lifecycle import upgrade

        upgrade.finish_interrupted(ws, reporter)


@contextmanager
def locked(ws: Workspace, reporter: Reporter = QUIET) -> Iterator[Control | None]:
    """Hold the workspace's lock. Yields the running sandbox, or None if it is surely stopped.

    A sandbox that starts meanwhile runs nothing until the lock is released.
    """
    _stop_if_from_before_upgrade(ws, reporter)
    poller, has_told_user = Poller(ws), False
    busy_until = 0.0
    while True:
        with ExitStack() as stack:
            if _try_lock(ws, stack):
                running = Control.of(ws, check_inside=True)
                if running or is_stopped(ws):
                    if not running:
                        _finish_upgrade_or_rebuild(ws, reporter)
                    yield running
                    return
            else:
                busy_until = poller.seconds
        if poller.seconds - busy_until > _SETTLING_TIMEOUT:
            raise SandgateError(
                "the sandbox is neither running nor stopped", f"run `sandgate stop{ws.flag}`"
            )
        if not has_told_user and poller.seconds > _QUIET_WAIT:
            has_told_user = True
            reporter.note(
                f"waiting for a sync or another command; `sandgate stop{ws.flag}` ends a sync"
            )
        poller.pause()


@contextmanager
def all_locked(
    workspaces: Sequence[Workspace], reporter: Reporter = QUIET
) -> Iterator[dict[str, Control | None]]:
    """As `locked`, for the repositories of one sandbox. The result is by their slugs."""
    first, *others = sorted(workspaces, key=lambda ws: str(ws.paths.lock))
    with locked(first, reporter) as running, lock_all(others):
        for ws in () if running else others:
            _finish_upgrade_or_rebuild(ws, reporter)
        yield {ws.slug: Control(ws) if running else None for ws in workspaces}


def wait_until_settled(ws: Workspace) -> None:
    """Wait until a sandbox that is starting or stopping has done so.

    A running one is left alone.
    """
    with locked(ws):
        pass


def needs_look_inside(ws: Workspace) -> bool:
    """Whether a stopped sandbox may hold work that only a running one would show."""
    # Imported late, so that a command that only joins a sandbox does not load it.
    from sandgate.workspace.sync import state

    with locked(ws) as running:
        return not running and isinstance(state.read(ws).volume, state.InUse | state.Archived)
