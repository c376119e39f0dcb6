"""Locks a workspace, whether its sandbox is starting, running, stopping or stopped."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from sandgate.base import locks
from sandgate.base.errors import SandgateError
from sandgate.base.report import QUIET, Reporter
from sandgate.sandbox.client.connection import Control, is_supervised
from sandgate.sandbox.client.stopping import Poller, is_stopped, stop
from sandgate.workspace.model import Workspace

_SETTLING_TIMEOUT = 120
_QUIET_WAIT = 5


def start_lock(ws: Workspace) -> AbstractContextManager[object]:
    """Held by whoever starts a sandbox, or needs none to start."""
    return locks.hold(ws.paths.start_lock, locks.Rank.START)


def _try_lock(ws: Workspace, stack: ExitStack) -> bool:
    try:
        stack.enter_context(ws.lock(wait=False))
    except BlockingIOError:
        return False
    except FileNotFoundError:
        ws.reread()  # This says that it has been removed.
        raise
    return True


def _stop_if_from_before_upgrade(ws: Workspace, reporter: Reporter) -> None:
    if ws.needs_upgrade and is_supervised(ws):
        reporter.note("stopping the sandbox, which an earlier Sandgate started; its work is kept")
        stop(ws, reporter)


def _finish_unfinished(ws: Workspace, reporter: Reporter) -> None:
    if ws.needs_upgrade or ws.paths.restart_journal.exists():
        from sandgate.workspace.lifecycle import upgrade  # It loads all that a sync needs.

        upgrade.finish_interrupted(ws, reporter)


@contextmanager
def locked(ws: Workspace, reporter: Reporter = QUIET) -> Iterator[Control | None]:
    """The workspace's lock, with the running sandbox or the certainty that there is none.

    A sandbox that starts meanwhile runs nothing until the lock is released.
    """
    _stop_if_from_before_upgrade(ws, reporter)
    waiting, told = Poller(ws), False
    busy_until = 0.0
    while True:
        with ExitStack() as stack:
            if _try_lock(ws, stack):
                running = Control.of(ws, check_inside=True)
                if running or is_stopped(ws):
                    if not running:
                        _finish_unfinished(ws, reporter)
                    yield running
                    return
            else:
                busy_until = waiting.seconds
        if waiting.seconds - busy_until > _SETTLING_TIMEOUT:
            raise SandgateError(
                "the sandbox is neither running nor stopped", f"run `sandgate stop{ws.flag}`"
            )
        if not told and waiting.seconds > _QUIET_WAIT:
            told = True
            reporter.note(
                f"waiting for a sync or another command; `sandgate stop{ws.flag}` ends a sync"
            )
        waiting.pause()


def wait_until_settled(ws: Workspace) -> None:
    """Wait for a sandbox that is on its way out. A running one is left alone."""
    with locked(ws):
        pass


def needs_look_inside(ws: Workspace) -> bool:
    """Whether a stopped sandbox may hold work that only a running one would show."""
    from sandgate.workspace.sync import state  # Joining a sandbox does not need it.

    with locked(ws) as running:
        return not running and isinstance(state.read(ws).volume, state.InUse | state.Archived)
