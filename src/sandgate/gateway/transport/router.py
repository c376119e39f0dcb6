"""Sends each stream from the sandbox to whatever serves the port that it dialled."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Mapping

from sandgate.base import logs
from sandgate.config.addresses import BROKER_PORT, PROXY_PORT, Forward
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import names, proxy
from sandgate.gateway.transport.broker import Broker
from sandgate.gateway.transport.opened import Inspector
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Handler, Stream

# The most connections at once, for the broker and for everything else. Each has room of its own, so
# that no flood of other connections can keep an agent from its model.
_ROOM_AT_BROKER, _ROOM_ELSEWHERE = 240, 1024


class _Room:
    def __init__(self, size: int) -> None:
        self.size = size
        self.streams: dict[Stream, None] = {}  # The oldest comes first.

    def admit(self, stream: Stream) -> bool:
        """If the room is full, the oldest connection that its program has closed makes way."""
        if len(self.streams) >= self.size:
            abandoned = next((each for each in self.streams if each.has_peer_ended), None)
            if not abandoned:
                return False
            del self.streams[abandoned]
            if abandoned.task:
                abandoned.task.cancel()
        self.streams[stream] = None
        return True


class Router:
    def __init__(self, outbound: Outbound, broker: Broker, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._at_broker, self._elsewhere = _Room(_ROOM_AT_BROKER), _Room(_ROOM_ELSEWHERE)
        self.outbound = outbound
        self.opener = Inspector(outbound, broker.live_keys)
        self.forwards: Mapping[int, Forward] = {}
        self.services: dict[int, Handler] = {
            PROXY_PORT: functools.partial(proxy.serve, self.opener),
            BROKER_PORT: broker.serve,
        }

    def set_forwards(self, forwards: Mapping[int, Forward]) -> None:
        self.forwards = forwards
        current = {f"forward {forward}" for forward in forwards.values()}
        for connection in list(self.outbound.live):
            if connection.via == "forward" and connection.named_by not in current:
                self.outbound.cut(connection, Deny(Reason.WITHDRAWN, "the forward was removed"))

    async def serve(self, stream: Stream) -> None:
        """Serves one stream, whose first two bytes are the port that was dialled inside.

        The sandbox can claim any port, so only the host's own tables say where a port leads.
        """
        async with asyncio.timeout(30):
            port = int.from_bytes(await stream.read_exactly(2))
        room = self._at_broker if port == BROKER_PORT else self._elsewhere
        if not room.admit(stream):
            self._warn(f"new connections are refused, since {room.size:,} are open at once")
            return
        try:
            await self._pass_on(port, stream)
        finally:
            room.streams.pop(stream, None)

    async def _pass_on(self, port: int, stream: Stream) -> None:
        if port == names.NAMES_PORT:
            await names.serve(self.opener, self._warn, stream)
        elif port in self.services:
            await self.services[port](stream)
        elif port in self.forwards:
            forward = self.forwards[port]
            connection = Connection(
                forward.host, forward.port, "forward", named_by=f"forward {forward}"
            )
            if self.opener.opens(connection):  # For example, a read-only mirror on the host.
                await self.opener.serve(stream, connection, b"")
                return
            connection.is_raw = True
            with logs.ignoring(Refusal):
                async with self.outbound.open(connection) as link:
                    await link.splice(stream)
