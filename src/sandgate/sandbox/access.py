"""Safe access to a workspace whose sandbox may be starting, running, stopping or stopped."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from sandgate import records
from sandgate.errors import SandgateError
from sandgate.sandbox.control import Control
from sandgate.workspace.model import Workspace

SUPERVISOR_LOCK = "supervisor.lock"
_PATIENCE = 120


def starting(ws: Workspace) -> AbstractContextManager[None]:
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


@contextmanager
def locked(ws: Workspace) -> Iterator[Control | None]:
    """The workspace's lock, with the running sandbox or the certainty that there is none.

    A sandbox that starts meanwhile runs nothing until the lock is released.
    """
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with ExitStack() as stack:
            try:
                stack.enter_context(ws.lock())
            except FileNotFoundError:
                ws.reread()
                raise
            if (control := Control.of(ws)) or _still(ws):
                yield control
                return
        time.sleep(0.02)
    raise SandgateError("the sandbox is neither running nor stopped", "run `sandgate doctor`")


def stop(ws: Workspace) -> bool:
    """Returns once the container is gone, with whether it was running."""
    running, deadline = False, time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        if not running and (control := Control.of(ws)):
            running = True
            control.ask("stop")
        if _still(ws):
            return running
        time.sleep(0.02)
    raise SandgateError("the sandbox did not stop", "run `sandgate doctor`")


def settle(ws: Workspace) -> None:
    """Wait for a sandbox that is on its way out. A running one is left alone."""
    with locked(ws):
        pass
