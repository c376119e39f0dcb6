"""Stops a sandbox, whichever version of Sandgate started it, and waits until it is gone."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path

from sandgate.base import locks, logs
from sandgate.base.errors import StuckError
from sandgate.base.report import QUIET, Reporter
from sandgate.sandbox import reaper
from sandgate.sandbox.client import connection
from sandgate.sandbox.client.connection import is_supervised
from sandgate.sandbox.protocol import agenda
from sandgate.workspace.model import Workspace

_STOP_TIMEOUT = 150  # Longer than a last sync may take.
_SOCKET_TIMEOUT = 15


def is_stopped(ws: Workspace) -> bool:
    """Whether no container can be writing the workspace's files."""
    return not is_supervised(ws) and reaper.clear(ws.sandbox)


class Poller:
    """Paces a polling loop, and raises if a live supervisor has had no socket for too long."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._began = self._heard_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def pause(self) -> None:
        if connection.ping(self._ws) or not is_supervised(self._ws):
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _SOCKET_TIMEOUT:
            raise connection.stuck(self._ws)
        time.sleep(0.02)


def _signal_holder(lock: Path, number: signal.Signals) -> bool:
    """Signal the process group of whoever holds `lock`. Returns whether a signal was sent.

    The holder writes its process id into the lock file. That id is trusted only while the lock is
    held, since another process may get the same id afterwards.
    """
    with logs.ignoring(OSError, ValueError):
        pid = int(lock.read_text())
        if locks.is_held(lock) and os.getsid(pid) == pid:
            os.killpg(pid, number)
            return True
    return False


def _wait_until_stopped(ws: Workspace, *, ask: bool) -> None:
    poller = Poller(ws)
    while not is_stopped(ws):
        if ask and connection.ping(ws):
            ask = False
            connection.ask_to_stop(ws)
        if poller.seconds > _STOP_TIMEOUT:
            raise StuckError("the sandbox did not stop", "run `sandgate doctor`")
        poller.pause()


def stop(ws: Workspace, reporter: Reporter = QUIET) -> bool:
    """Stop the sandbox, and wait until its container is gone. Returns whether it was running."""
    _signal_holder(ws.sandbox.supervisor_lock, signal.SIGCONT)
    try:
        was_running = connection.ping(ws) is not None
        _wait_until_stopped(ws, ask=True)
    except StuckError as error:
        if not _signal_holder(ws.sandbox.supervisor_lock, signal.SIGKILL):
            if is_supervised(ws):
                # A supervisor of Sandgate's first release wrote no process id into its lock file.
                error.hint = "end the process `sandgate.sandbox.supervisor` by hand"
            raise
        reporter.warn(f"{error.cause}, so it was ended by force; the next start finds its work")
        _wait_until_stopped(ws, ask=False)
        return True
    return was_running


def _end_holder(lock: Path) -> bool:
    deadline = time.monotonic() + _SOCKET_TIMEOUT
    was_held = _signal_holder(lock, signal.SIGTERM)
    while was_held and locks.is_held(lock):
        if time.monotonic() > deadline:
            _signal_holder(lock, signal.SIGKILL)
        time.sleep(0.02)
    return was_held


def has_background_work(ws: Workspace) -> bool:
    return locks.is_held(ws.sandbox.background_start) or agenda.is_followed(ws.sandbox)


def cancel_background_work(ws: Workspace) -> bool:
    """End the processes that would start an agent later. Returns whether there was any.

    Those are a start in the background, and the process that follows the agenda.
    """
    was_starting = _end_holder(ws.sandbox.background_start)
    had_turns = _end_holder(ws.sandbox.turns_lock)
    agenda.pause(ws.sandbox)
    return was_starting or had_turns


def wait_for_background_start(ws: Workspace, reporter: Reporter) -> None:
    """Let a start that runs in the background finish before this command enters.

    That start was asked for first, and its agent could not join a sandbox that this command had
    started for another agent.
    """
    lock = ws.sandbox.background_start
    if not locks.is_held(lock) or lock.read_text().strip() == str(os.getpid()):
        return
    with reporter.progress("Waiting for the start in the background"):
        while locks.is_held(lock):
            time.sleep(0.1)
