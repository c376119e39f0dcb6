"""Sends each piece of news where the `notify` setting says."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Sequence

from sandgate.base import logs, process, serialization, system
from sandgate.base.errors import SandgateError
from sandgate.base.text import printable
from sandgate.gateway.credentials import sources
from sandgate.sandbox.protocol.events import Event
from sandgate.sandbox.supervisor.clients.sessions import Sessions
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.notifications import news, ration
from sandgate.sandbox.supervisor.notifications.news import News
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.workspace.model import Workspace

_PATIENCE = 30


class Notifier:
    def __init__(
        self, ws: Workspace, config: ConfigReloader, sessions: Sessions, events: Events
    ) -> None:
        self._ws = ws
        self._config = config
        self._sessions = sessions
        self._events = events

    def _see_out(self, child: subprocess.Popen[bytes], *, is_users: bool) -> None:
        try:
            child.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            child.kill()
        if child.wait() and is_users:
            self._events.warn_from_thread(f"the `notify` command exited with {child.returncode}")

    def _launch(self, argv: Sequence[str], stdin: bytes, *, is_users: bool) -> None:
        """It may outlive the supervisor, whose last news is that the agent has ended."""
        home = self._ws.home
        with process.scratch_file(stdin) as file:
            child = subprocess.Popen(
                argv,
                stdin=file,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=home.make(home.empty_folder),
                env=os.environ,
                start_new_session=True,
            )
        threading.Thread(
            target=lambda: self._see_out(child, is_users=is_users), daemon=True
        ).start()

    def _send(self, found: News, missed: int) -> None:
        ws, settings, recorder = self._ws, self._config.settings, self._sessions.recorder
        text = printable(logs.mask(found.text))
        if settings.notify is True:
            title = printable(f"Sandgate: {ws.original.name}/{ws.name}")
            text += f" (and {missed} more; see `sandgate board`)" if missed else ""
            self._sessions.alert(f"{title}: {text}")
            argv = system.notification_command(title, text)
            if argv:
                self._launch(argv, b"", is_users=False)
        elif settings.notify:
            message = {
                "event": found.event,
                "project": ws.original.name,
                "workspace": ws.name,
                "agent": recorder.run.agent if recorder else None,
                "text": text,
                "missed": missed,
                **found.details,
            }
            argv = sources.check_command(settings.notify, sources.agent_writable(ws.home, settings))
            self._launch(argv, serialization.encode(message) + b"\n", is_users=True)

    def on_event(self, event: Event) -> None:
        recorder = self._sessions.recorder
        found = news.of(event, recorder.run if recorder else None)
        if not found or not self._config.settings.notify or self._ws.scratch:
            return
        try:
            missed = ration.take(self._ws.home, self._ws.slug, time.time())
            if missed is not None:
                self._send(found, missed)
        except SandgateError as error:
            self._events.warn(f"cannot notify you: {error.summary}")
        except OSError as error:
            self._events.warn(f"cannot notify you: {error.strerror}")
