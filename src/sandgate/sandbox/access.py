"""Safe access to a workspace whose sandbox may be starting, running, stopping or stopped."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from sandgate import records
from sandgate.errors import SandgateError, StuckError
from sandgate.report import Reporter
from sandgate.sandbox import control
from sandgate.sandbox.control import Control
from sandgate.workspace.model import Workspace

SUPERVISOR_LOCK = "supervisor.lock"
_PATIENCE = 120
_STOP_PATIENCE = 150  # Longer than a last sync may take.
_SOCKET_PATIENCE = 15
_QUIET_WAIT = 5
_QUIET = Reporter()


def starting(ws: Workspace) -> AbstractContextManager[object]:
    """Held by whoever starts a sandbox, or needs none to start."""
    return records.lock(ws.host / "start.lock")


def supervised(ws: Workspace) -> bool:
    return records.is_held(ws.host / SUPERVISOR_LOCK)


def _still(ws: Workspace) -> bool:
    """Whether no container can be writing the workspace's files."""
    if supervised(ws):
        return False
    if not any(ws.host.glob("containers/sandgate-*")):
        return True
    from sandgate.sandbox import reaper

    return reaper.clear(ws.host)


def outdated(ws: Workspace) -> SandgateError:
    return SandgateError(
        "this sandbox was started by an earlier Sandgate, whose boundary has a known gap",
        f"run `sandgate stop{ws.flag}`; its work stays, and the next start is of this version",
    )


def _silence(ws: Workspace) -> Iterator[None]:
    """Each step pauses, and raises once a supervisor has had no socket for too long."""
    heard = time.monotonic()
    while True:
        if control.ping(ws) or not supervised(ws):
            heard = time.monotonic()
        elif time.monotonic() - heard > _SOCKET_PATIENCE:
            raise control.stuck(ws)
        time.sleep(0.02)
        yield


@contextmanager
def locked(ws: Workspace, reporter: Reporter = _QUIET) -> Iterator[Control | None]:
    """The workspace's lock, with the running sandbox or the certainty that there is none.

    A sandbox that starts meanwhile runs nothing until the lock is released.
    """
    began, told, pauses = time.monotonic(), False, _silence(ws)
    unsettled_since = None
    while True:
        with ExitStack() as stack:
            try:
                stack.enter_context(ws.lock(wait=False))
            except BlockingIOError:
                unsettled_since = None
            except FileNotFoundError:
                ws.reread()
                raise
            else:
                if running := Control.of(ws):
                    if running.outdated:
                        raise outdated(ws)
                    control.ping(ws, inside=True)
                if running or _still(ws):
                    yield running
                    return
                unsettled_since = unsettled_since or time.monotonic()
        if unsettled_since and time.monotonic() - unsettled_since > _PATIENCE:
            raise SandgateError(
                "the sandbox is neither running nor stopped", f"run `sandgate stop{ws.flag}`"
            )
        if not told and time.monotonic() - began > _QUIET_WAIT:
            told = True
            reporter.note(
                f"waiting for a sync or another command; `sandgate stop{ws.flag}` ends a sync"
            )
        next(pauses)


def _signal_supervisor(ws: Workspace, number: signal.Signals) -> bool:
    """Its id is in its lock file, and is good for as long as that is held."""
    with suppress(OSError, ValueError):
        pid = int((ws.host / SUPERVISOR_LOCK).read_text())
        if supervised(ws) and os.getsid(pid) == pid:
            os.killpg(pid, number)
            return True
    return False


def _wait_until_still(ws: Workspace, *, ask: bool) -> None:
    deadline, pauses = time.monotonic() + _STOP_PATIENCE, _silence(ws)
    while not _still(ws):
        if ask and control.ping(ws):
            ask = False
            Control(lambda: control.connect(ws)).ask("stop")
        if time.monotonic() > deadline:
            raise StuckError("the sandbox did not stop", "run `sandgate doctor`")
        next(pauses)


def stop(ws: Workspace, reporter: Reporter = _QUIET) -> bool:
    """Returns once the container is gone, with whether it was running."""
    _signal_supervisor(ws, signal.SIGCONT)
    try:
        answer = control.ping(ws)
        _wait_until_still(ws, ask=True)
    except StuckError as error:
        if not _signal_supervisor(ws, signal.SIGKILL):
            if supervised(ws):  # An earlier Sandgate's, which left no id.
                error.hint = "end the process `sandgate.sandbox.supervisor` by hand"
            raise
        reporter.warn(f"{error.cause}, so it was ended by force; the next start finds its work")
        _wait_until_still(ws, ask=False)
        return True
    return bool(answer)


def settle(ws: Workspace) -> None:
    """Wait for a sandbox that is on its way out. A running one is left alone."""
    with locked(ws):
        pass
