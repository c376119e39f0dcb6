"""Caches a key's value in the memory of a running supervisor."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

# Seconds before a failed read is tried again. A source may prompt the user to unlock it, and a
# flood of requests must not repeat that prompt.
_RETRY_PAUSE = 2


class CachedKeyValue:
    """Reads a key's value when first needed, and again after a failure or after `lifetime`."""

    def __init__(
        self, read: Callable[[], str], value: str | None = None, lifetime: int | None = None
    ) -> None:
        self._read = read
        self._value = value
        self._attempt: asyncio.Task[str] | None = None
        self._retry_at = 0.0
        self._lifetime = lifetime or math.inf
        # Unlike the monotonic clock, the wall clock keeps running while a laptop sleeps.
        self._read_at = time.time()

    async def _fetch(self) -> str:
        try:
            value = self._value = await asyncio.to_thread(self._read)
        finally:
            self._retry_at = time.monotonic() + _RETRY_PAUSE
        self._read_at = time.time()
        return value

    async def get(self) -> str:
        """Returns the value, or raises the source's error. Concurrent requests share one read."""
        if self._value is not None and time.time() - self._read_at > self._lifetime:
            self._value = self._attempt = None
        if self._value is not None:
            return self._value
        if not self._attempt or (self._attempt.done() and time.monotonic() > self._retry_at):
            self._attempt = asyncio.create_task(self._fetch())
        return await asyncio.shield(self._attempt)
