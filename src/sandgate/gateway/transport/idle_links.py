"""Keeps the links of finished model calls open, which spares the next call a TLS handshake."""

from __future__ import annotations

import asyncio
import time

from msgspec import Struct

from sandgate.config.addresses import Address
from sandgate.gateway.policy.gatekeeper import ConnectionRequest
from sandgate.gateway.transport.link import Link

_IDLE_SECONDS = 300
_MOST_LINKS = 16


class IdleLink(Struct, eq=False):
    destination: tuple[str, str, int]  # The key's rule, the host and the port.
    link: Link
    address: Address | None
    since: float  # By the wall clock, which keeps running while a laptop sleeps.


def _destination_of(request: ConnectionRequest) -> tuple[str, str, int]:
    return request.named_by, request.host, request.port


class IdleLinks:
    def __init__(self) -> None:
        self._timers: dict[IdleLink, asyncio.TimerHandle] = {}  # The oldest comes first.

    def _close(self, idle: IdleLink) -> None:
        self._timers.pop(idle).cancel()
        idle.link.close()

    def put(self, request: ConnectionRequest, link: Link) -> None:
        link.sent = link.received = 0
        idle = IdleLink(_destination_of(request), link, request.address, time.time())
        self._timers[idle] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close, idle)
        if len(self._timers) > _MOST_LINKS:
            self._close(next(iter(self._timers)))

    def take(self, request: ConnectionRequest) -> IdleLink | None:
        """The newest link that the same key has used to the same server, if it is still sound."""
        wanted = _destination_of(request)
        for idle in [each for each in reversed(self._timers) if each.destination == wanted]:
            if time.time() - idle.since < _IDLE_SECONDS and idle.link.is_quiet():
                self._timers.pop(idle).cancel()
                return idle
            self._close(idle)
        return None

    def close_all(self) -> None:
        for idle in list(self._timers):
            self._close(idle)
