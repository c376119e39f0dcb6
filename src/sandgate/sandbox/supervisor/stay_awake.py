"""Keeps a Mac from going to sleep while an agent works."""

from __future__ import annotations

import subprocess

from sandgate.base import logs, system
from sandgate.sandbox.protocol.events import ActivityChanged, Event, RunFinished, RunStarted
from sandgate.sandbox.supervisor.clients.sessions import Sessions


class StayAwake:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._child: subprocess.Popen[bytes] | None = None

    def on_event(self, event: Event) -> None:
        if not isinstance(event, RunStarted | ActivityChanged | RunFinished):
            return
        run = self._sessions.recorder.run if self._sessions.recorder else None
        is_working = run and not run.finished and run.activity in (None, "working")
        if is_working and not self._child and (argv := system.keep_awake_command()):
            with logs.ignoring(OSError):
                self._child = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
        elif self._child and not is_working:
            self._child.kill()
            self._child.wait()
            self._child = None
