"""Notifications: which events the user hears of, how many a minute, and where they are sent."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Sequence

from msgspec import Struct

from sandgate.base import locks, logs, process, serialization, storage, system
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.serialization import Json
from sandgate.base.text import printable
from sandgate.config.addresses import join_port
from sandgate.gateway.credentials import sources
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.events import (
    ActivityChanged,
    CheckEnded,
    Event,
    HostRequested,
    LimitReached,
    LoginExpired,
    RunFinished,
)
from sandgate.sandbox.protocol.runs import STOPPED, AgentRun
from sandgate.sandbox.supervisor.clients.sessions import Sessions
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.workspace.model import Workspace

_TIMEOUT = 30


# The limit for one workspace is below the total, so that one agent cannot crowd the others out.
MAX_PER_MINUTE, MAX_PER_WORKSPACE = 6, 4
_MINUTE = 60


class RateLimit(Struct):
    # The time of each recent notification, and its workspace's slug.
    sent: list[tuple[float, str]] = []
    missed: int = 0

    def take(self, slug: str, now: float) -> int | None:
        """Count one notification against the limit.

        Returns None if it must be dropped. Otherwise, returns how many were dropped since the last
        one that was sent.
        """
        self.sent = [(when, whose) for when, whose in self.sent if abs(now - when) < _MINUTE]
        if (
            len(self.sent) >= MAX_PER_MINUTE
            or sum(whose == slug for _, whose in self.sent) >= MAX_PER_WORKSPACE
        ):
            self.missed += 1
            return None
        self.sent.append((now, slug))
        missed, self.missed = self.missed, 0
        return missed


def take_slot(home: Home, slug: str, now: float) -> int | None:
    with locks.hold_and_remove(home.notifications.with_suffix(".lock"), locks.Rank.RECORD):
        limit = storage.read_unless_damaged(home.notifications, RateLimit) or RateLimit()
        missed = limit.take(slug, now)
        storage.write(home.notifications, limit, durable=False)
    return missed


class Notification(Struct, frozen=True):
    event: str
    text: str  # The text may quote output from the sandbox, which is not trusted.
    details: Json = {}


def _for_finished_run(run: AgentRun, code: int) -> Notification | None:
    if run.ended == STOPPED or (run.interactive and (code == 0 or not run.awaits_attach)):
        return None  # The user ended the agent, or is looking at it.
    details = {"exit_code": code}
    if code:
        reason = run.ended.cause if run.ended else f"it exited with {code}"
        return Notification("failed", f"{run.agent} failed: {reason}", details)
    return Notification(
        "done", f"{run.agent} is done{'' if run.made_commits else ', with no commits'}", details
    )


def notification_for(event: Event, run: AgentRun | None) -> Notification | None:
    """The notification that an event calls for, if any. `run` is the run being recorded."""
    match event:
        case ActivityChanged(activity="waiting") if run and run.interactive:
            return Notification(
                "waiting", f"{run.agent} waits for you: {run.step}".removesuffix(": ")
            )
        case ActivityChanged(activity="done") if run and run.interactive:
            return Notification("done", f"{run.agent} has finished its turn")
        case RunFinished(exit_code=code) if run:
            return _for_finished_run(run, code)
        case CheckEnded(agent=agent, passed=passed):
            details = {"agent": agent, "exit_code": 0 if passed else 1}
            if passed:
                return Notification("done", f"{agent} is done, and the check passes", details)
            return Notification("failed", f"{agent} failed: the check still fails", details)
        case HostRequested(host=host, port=port):
            text = f"it asks for {join_port(host, port)}; see `sandgate requests`"
            return Notification("request", text, {"host": host, "port": port})
        case LoginExpired(text=text):
            return Notification("waiting", text)
        case LimitReached(cause=cause):
            return Notification("limit", cause)
    return None


class Notifier:
    def __init__(
        self, ws: Workspace, config: ConfigReloader, sessions: Sessions, events: Events
    ) -> None:
        self._ws = ws
        self._config = config
        self._sessions = sessions
        self._events = events

    def _wait_for_child(self, child: subprocess.Popen[bytes], *, is_users: bool) -> None:
        try:
            child.wait(_TIMEOUT)
        except subprocess.TimeoutExpired:
            child.kill()
        if child.wait() and is_users:
            self._events.warn_from_thread(f"the `notify` command exited with {child.returncode}")

    def _launch(self, argv: Sequence[str], stdin: bytes, *, is_users: bool) -> None:
        """Start the program that notifies the user.

        It must be able to outlive the supervisor, which may exit right after an agent's end.
        """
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
            target=lambda: self._wait_for_child(child, is_users=is_users), daemon=True
        ).start()

    def _send(self, found: Notification, missed: int) -> None:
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
        found = notification_for(event, recorder.run if recorder else None)
        if not found or not self._config.settings.notify or self._ws.scratch:
            return
        try:
            if found.event == "done" and agenda.read(self._ws.paths).has_more:
                return  # Another prompt or a check comes first.
            missed = take_slot(self._ws.home, self._ws.slug, time.time())
            if missed is not None:
                self._send(found, missed)
        except SandgateError as error:
            self._events.warn(f"cannot notify you: {error.summary}")
        except OSError as error:
            self._events.warn(f"cannot notify you: {error.strerror}")
