"""Hears from the host's kernel that the user has changed the clone's refs or files."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from sandgate.base import background, logs
from sandgate.sandbox.supervisor.watchers.agent_changes import FIRST_PAUSE

_PAUSE_AFTER_FAILURE = 60
# In seconds: the quiet time that ends a batch of changes, and the same while a command waits.
_QUIET, _QUIET_IN_A_HURRY = 0.03, 0.0002
_LONGEST_WAIT_MS = 200  # The longest that a steady stream of changes may delay its batch.
_MARKER = ".git/sandgate-marker-"
_OF_NO_INTEREST = re.compile(
    r"\.git/(objects|logs|lfs|info|index|sandgate-|refs/sandgate)|.*\.lock\Z"
)


class _Pace:
    """The watcher's stop event, which also makes the pause between its looks at new changes.

    The library's own pause cannot be cut short, and it calls `is_set` before each look.
    """

    def __init__(self) -> None:
        self.has_ended = False
        self.hurry = threading.Event()

    def is_set(self) -> bool:
        if self.hurry.wait(_QUIET):
            time.sleep(_QUIET_IN_A_HURRY)
        return self.has_ended


class CloneChanges:
    def __init__(self, clone: Path, on_change: Callable[[], None]) -> None:
        self._clone = clone.resolve()  # macOS reports paths with their links resolved.
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._pace = _Pace()
        self._awaited_markers: dict[str, asyncio.Event] = {}
        self.is_live = False

    def _is_marker(self, file: str) -> bool:
        return file.startswith(f"{self._clone}/{_MARKER}")

    def _matters(self, _: object, file: str) -> bool:
        path = file.removeprefix(f"{self._clone}/")
        return self._is_marker(file) or not (
            path.startswith(".git/") and _OF_NO_INTEREST.match(path)
        )

    def _hear(self, files: set[str]) -> None:
        # The first call always counts as a change, since any made before the watch began was missed.
        if not self.is_live or not all(map(self._is_marker, files)):
            self._on_change()
        self.is_live = True
        for marker in files & self._awaited_markers.keys():
            self._awaited_markers[marker].set()

    async def catch_up(self, timeout: float) -> bool:
        """Wait until every change so far has been reported. Returns False if that is in doubt.

        The kernel reports changes in order, so this makes one of its own and waits to hear of it.
        """
        if not self.is_live:
            return False
        marker = f"{self._clone}/{_MARKER}{os.urandom(6).hex()}"
        heard = self._awaited_markers[marker] = asyncio.Event()
        try:
            Path(marker).touch(exist_ok=False)
            os.unlink(marker)
            self._pace.hurry.set()
            await asyncio.wait_for(heard.wait(), timeout)
        except (OSError, TimeoutError):
            return False
        finally:
            del self._awaited_markers[marker]
            if not self._awaited_markers:
                self._pace.hurry.clear()
        return True

    def _listen(self) -> None:
        import watchfiles  # Imported late, since a short command ends before it is needed.

        try:
            for changes in watchfiles.watch(
                self._clone,
                watch_filter=self._matters,
                step=0,
                debounce=_LONGEST_WAIT_MS,
                stop_event=self._pace,
                rust_timeout=1000,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                self._loop.call_soon_threadsafe(self._hear, {file for _, file in changes})
        except (OSError, RuntimeError) as error:  # Such as the kernel's limit on watches.
            logs.info(f"the clone is polled, since it cannot be watched: {error}")

    async def keep_listening(self) -> None:
        await asyncio.sleep(FIRST_PAUSE)
        try:
            while True:
                await background.run(self._listen)
                self.is_live = False
                self._on_change()
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)
        finally:
            self._pace.has_ended = True
