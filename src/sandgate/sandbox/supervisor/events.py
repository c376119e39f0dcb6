"""Tells the other parts, the event log and the supervisor's log what has happened."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from msgspec import structs

from sandgate.base import logs
from sandgate.base.paths import WorkspacePaths
from sandgate.sandbox.protocol.events import Event, LimitReached, Warned, event_log

_QUIET_TIME = 60
_MOST_WARNINGS = 20


def _masked(event: Event) -> Event:
    fields = structs.asdict(event)
    texts = {name: logs.mask(value) for name, value in fields.items() if isinstance(value, str)}
    return structs.replace(event, **texts)


def _describe(event: Event) -> str:
    fields = structs.asdict(event)
    details = [f"{name}={value}" for name, value in fields.items() if name != "time"]
    return " ".join([type(event).__name__, *details])


class Events:
    def __init__(self, paths: WorkspacePaths) -> None:
        self._log = event_log(paths)
        self._loop = asyncio.get_running_loop()
        self._subscribers: list[Callable[[Event], None]] = []
        self._warned_at: dict[str, float] = {}
        self._limits_reached: set[str] = set()
        self._log.on_failure = self.warn_of_lost_record

    def subscribe(self, subscriber: Callable[[Event], None]) -> None:
        self._subscribers.append(subscriber)

    def publish(self, event: Event) -> None:
        self._log.append(_masked(event))
        logs.info(_describe(event))
        for subscriber in self._subscribers:
            subscriber(event)

    def recent_warnings(self) -> list[str]:
        return list(self._warned_at)

    def warn(self, text: str) -> None:
        """Publish a warning.

        The same text goes out at most once a minute, and a flood is cut off.
        """
        now = time.monotonic()
        self._warned_at = {
            old: when for old, when in self._warned_at.items() if now - when < _QUIET_TIME
        }
        if text not in self._warned_at and len(self._warned_at) <= _MOST_WARNINGS:
            self._warned_at[text] = now
            self.publish(Warned(text))

    def note_limit(self, cause: str) -> None:
        """Publish that a limit was reached, but only the first time for each cause."""
        if cause not in self._limits_reached:
            self._limits_reached.add(cause)
            self.publish(LimitReached(cause))

    def warn_of_lost_record(self, error: OSError) -> None:
        self.warn(f"the workspace's logs and records are not being kept: {error.strerror}")

    def warn_from_thread(self, text: str) -> None:
        self._loop.call_soon_threadsafe(self.warn, text)
