"""Caches a key's value in the memory of a running supervisor."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

from sandgate.base.errors import SandgateError
from sandgate.gateway.credentials.key import Credential

# Seconds before a failed read is tried again. A source may prompt the user to unlock it, and a
# flood of requests must not repeat that prompt.
_RETRY_PAUSE = 2
_REJECTION_SECONDS = 120  # Then a rejected value is tried again, since the provider may have erred.


class CachedCredential:
    """Reads a key's value when first needed, and again after a failure or once it is too old."""

    def __init__(
        self,
        read: Callable[[], Credential],
        first: Credential | None = None,
        lifetime: int | None = None,
    ) -> None:
        self._read = read
        self._credential = first
        self._attempt: asyncio.Task[Credential] | None = None
        self._retry_at = 0.0
        self._lifetime = lifetime or math.inf
        # For each value that the provider has rejected: until when to raise which error.
        self._rejected: dict[str, tuple[float, SandgateError]] = {}
        # Unlike the monotonic clock, the wall clock keeps running while a laptop sleeps.
        self._read_at = time.time()

    async def _fetch(self) -> Credential:
        try:
            credential = await asyncio.to_thread(self._read)
        finally:
            self._retry_at = time.monotonic() + _RETRY_PAUSE
        self._rejected = {v: ban for v, ban in self._rejected.items() if ban[0] > time.time()}
        if credential.value in self._rejected:
            _, error = self._rejected[credential.value]
            raise SandgateError(error.cause, error.hint)
        self._credential, self._read_at = credential, time.time()
        return credential

    async def get(self, *, is_asked_for: bool = False) -> Credential:
        """Returns the value, or raises the source's error. Concurrent requests share one read.

        `is_asked_for` means by the user, who may just have repaired the source.
        """
        held = self._credential
        if is_asked_for:
            self._rejected.clear()
        if held and held.is_fresh and time.time() - self._read_at <= self._lifetime:
            return held
        if held:
            self._credential = self._attempt = None
        may_retry = is_asked_for or time.monotonic() > self._retry_at
        if not self._attempt or (self._attempt.done() and may_retry):
            self._attempt = asyncio.create_task(self._fetch())
        return await asyncio.shield(self._attempt)

    def reject(self, credential: Credential, error: SandgateError) -> None:
        """Notes that the provider calls this value expired. `get` raises until there is another."""
        self._rejected[credential.value] = (time.time() + _REJECTION_SECONDS, error)
        if credential is self._credential:
            self._credential = self._attempt = None
