"""Safe access to a workspace whose sandbox may be starting, running, stopping or stopped."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from sandgate import locks
from sandgate.errors import SandgateError, StuckError
from sandgate.launcher import client
from sandgate.launcher.client import Control
from sandgate.report import Reporter
from sandgate.supervisor import reaper
from sandgate.workspace.model import Workspace

_SETTLING_PATIENCE = 120
_STOP_PATIENCE = 150  # Longer than a last sync may take.
_SOCKET_PATIENCE = 15
_QUIET_WAIT = 5
_QUIET = Reporter()


def starting(ws: Workspace) -> AbstractContextManager[object]:
    """Held by whoever starts a sandbox, or needs none to start."""
    return locks.hold(ws.paths.start_lock, locks.Rank.START)


def is_supervised(ws: Workspace) -> bool:
    return locks.is_held(ws.paths.supervisor_lock)


def _is_still(ws: Workspace) -> bool:
    """Whether no container can be writing the workspace's files."""
    return not is_supervised(ws) and reaper.clear(ws.paths)


class _Waiting:
    """Pauses between tries, and gives up on a supervisor that has had no socket for too long."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._began = self._heard_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def pause(self) -> None:
        if client.ping(self._ws) or not is_supervised(self._ws):
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _SOCKET_PATIENCE:
            raise client.stuck(self._ws)
        time.sleep(0.02)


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
        from sandgate.workspace.lifecycle import unfinished  # It loads all that a sync needs.

        unfinished.finish(ws, reporter)


@contextmanager
def locked(ws: Workspace, reporter: Reporter = _QUIET) -> Iterator[Control | None]:
    """The workspace's lock, with the running sandbox or the certainty that there is none.

    A sandbox that starts meanwhile runs nothing until the lock is released.
    """
    _stop_if_from_before_upgrade(ws, reporter)
    waiting, told = _Waiting(ws), False
    busy_until = 0.0
    while True:
        with ExitStack() as stack:
            if _try_lock(ws, stack):
                running = Control.of(ws, check_inside=True)
                if running or _is_still(ws):
                    if not running:
                        _finish_unfinished(ws, reporter)
                    yield running
                    return
            else:
                busy_until = waiting.seconds
        if waiting.seconds - busy_until > _SETTLING_PATIENCE:
            raise SandgateError(
                "the sandbox is neither running nor stopped", f"run `sandgate stop{ws.flag}`"
            )
        if not told and waiting.seconds > _QUIET_WAIT:
            told = True
            reporter.note(
                f"waiting for a sync or another command; `sandgate stop{ws.flag}` ends a sync"
            )
        waiting.pause()


def _signal_holder(lock: Path, number: signal.Signals) -> bool:
    """Its id is in its lock file, and is good for as long as that is held."""
    with suppress(OSError, ValueError):
        pid = int(lock.read_text())
        if locks.is_held(lock) and os.getsid(pid) == pid:
            os.killpg(pid, number)
            return True
    return False


def _wait_until_still(ws: Workspace, *, ask: bool) -> None:
    waiting = _Waiting(ws)
    while not _is_still(ws):
        if ask and client.ping(ws):
            ask = False
            client.ask_to_stop(ws)
        if waiting.seconds > _STOP_PATIENCE:
            raise StuckError("the sandbox did not stop", "run `sandgate doctor`")
        waiting.pause()


def stop(ws: Workspace, reporter: Reporter = _QUIET) -> bool:
    """Returns once the container is gone, with whether it was running."""
    _signal_holder(ws.paths.supervisor_lock, signal.SIGCONT)
    try:
        was_running = client.ping(ws) is not None
        _wait_until_still(ws, ask=True)
    except StuckError as error:
        if not _signal_holder(ws.paths.supervisor_lock, signal.SIGKILL):
            if is_supervised(ws):  # The first release's, which left no id.
                error.hint = "end the process `sandgate.sandbox.supervisor` by hand"
            raise
        reporter.warn(f"{error.cause}, so it was ended by force; the next start finds its work")
        _wait_until_still(ws, ask=False)
        return True
    return was_running


def cancel_background_start(ws: Workspace) -> bool:
    """Returns once it has ended, with whether there was one."""
    lock, deadline = ws.paths.background_start, time.monotonic() + _SOCKET_PATIENCE
    was_starting = _signal_holder(lock, signal.SIGTERM)
    while was_starting and locks.is_held(lock):
        if time.monotonic() > deadline:
            _signal_holder(lock, signal.SIGKILL)
        time.sleep(0.02)
    return was_starting


def wait_for_background_start(ws: Workspace, reporter: Reporter) -> None:
    """It was asked for first, and its agent could not join a sandbox that is for another."""
    lock = ws.paths.background_start
    if not locks.is_held(lock) or lock.read_text().strip() == str(os.getpid()):
        return
    with reporter.progress("Waiting for the start in the background"):
        while locks.is_held(lock):
            time.sleep(0.1)


def settle(ws: Workspace) -> None:
    """Wait for a sandbox that is on its way out. A running one is left alone."""
    with locked(ws):
        pass


def needs_look_inside(ws: Workspace) -> bool:
    """Whether a stopped sandbox may hold work that only a running one would show."""
    from sandgate.workspace.sync import state  # Joining a sandbox does not need it.

    with locked(ws) as running:
        return not running and isinstance(state.read(ws).volume, state.InUse | state.Archived)
