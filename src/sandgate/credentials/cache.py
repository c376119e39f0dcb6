"""A key's value, as a running supervisor holds it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

_RETRY_PAUSE = 2  # A source may ask for an unlock, so a flood of requests must not repeat it.


class CredentialSource:
    """Reads the value when it is first needed, and again after a failure."""

    def __init__(self, read: Callable[[], str], value: str | None = None) -> None:
        self._read = read
        self._value = value
        self._attempt: asyncio.Task[None] | None = None
        self._retry_at = 0.0

    async def _fetch(self) -> None:
        try:
            self._value = await asyncio.to_thread(self._read)
        finally:
            self._retry_at = time.monotonic() + _RETRY_PAUSE

    async def get(self) -> str:
        """Raises what the source raised. Requests that come together share one attempt."""
        if self._value is None:
            if not self._attempt or (self._attempt.done() and time.monotonic() > self._retry_at):
                self._attempt = asyncio.create_task(self._fetch())
            await asyncio.shield(self._attempt)
        assert self._value is not None
        return self._value
