"""A key's value, as a running supervisor holds it."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

_RETRY_PAUSE = 2  # A source may ask for an unlock, so a flood of requests must not repeat it.


class CredentialSource:
    """Reads the value when it is first needed, and again after a failure or its `lifetime`."""

    def __init__(
        self, read: Callable[[], str], value: str | None = None, lifetime: int | None = None
    ) -> None:
        self._read = read
        self._value = value
        self._attempt: asyncio.Task[str] | None = None
        self._retry_at = 0.0
        self._lifetime = lifetime or math.inf
        self._read_at = time.time()  # This clock goes on while a laptop sleeps.

    async def _fetch(self) -> str:
        try:
            value = self._value = await asyncio.to_thread(self._read)
        finally:
            self._retry_at = time.monotonic() + _RETRY_PAUSE
        self._read_at = time.time()
        return value

    async def get(self) -> str:
        """Raises what the source raised. Requests that come together share one attempt."""
        if self._value is not None and time.time() - self._read_at > self._lifetime:
            self._value = self._attempt = None
        if self._value is not None:
            return self._value
        if not self._attempt or (self._attempt.done() and time.monotonic() > self._retry_at):
            self._attempt = asyncio.create_task(self._fetch())
        return await asyncio.shield(self._attempt)
