"""Hears from the host's kernel that the user has changed the clone's refs or files."""

from __future__ import annotations

import asyncio
import functools
import re
import threading
from collections.abc import Callable
from pathlib import Path

from sandgate.base import background, logs
from sandgate.sandbox.supervisor.watchers.agent_changes import FIRST_PAUSE

_PAUSE_AFTER_FAILURE = 60
# In milliseconds: the quiet time that ends a batch of changes, and the longest that a steady stream
# of changes may delay its batch.
_QUIET, _LONGEST_WAIT = 30, 200
_OF_NO_INTEREST = re.compile(
    r"\.git/(objects|logs|lfs|info|index|sandgate-|refs/sandgate)|.*\.lock\Z"
)


class CloneChanges:
    def __init__(self, clone: Path, on_change: Callable[[], None]) -> None:
        self._clone, self._on_change = clone, on_change
        self._loop = asyncio.get_running_loop()
        self._ended = threading.Event()
        self.is_live = False

    def _matters(self, _: object, file: str) -> bool:
        path = file.removeprefix(f"{self._clone}/")
        return not (path.startswith(".git/") and _OF_NO_INTEREST.match(path))

    def _hear(self, *, has_changed: bool) -> None:
        if has_changed or not self.is_live:
            # The first call always counts as a change, since any made before the watch began was
            # missed.
            self._on_change()
        self.is_live = True

    def _listen(self) -> None:
        import watchfiles  # Imported late, since a short command ends before it is needed.

        try:
            for changes in watchfiles.watch(
                self._clone,
                watch_filter=self._matters,
                step=_QUIET,
                debounce=_LONGEST_WAIT,
                stop_event=self._ended,
                rust_timeout=1000,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                hear = functools.partial(self._hear, has_changed=bool(changes))
                self._loop.call_soon_threadsafe(hear)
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
            self._ended.set()
