"""Notices servers in the sandbox, and programs there that try a server of the host's."""

from __future__ import annotations

import asyncio

from sandgate.base import logs, system
from sandgate.base.errors import SandgateError
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.protocol.events import PortsChanged
from sandgate.sandbox.protocol.runs import Outcome
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.relay import Relay

_PAUSE = 1
_MOST_PORTS = 100
# Linux picks a port from here on for a program that names none, as tests and helpers do.
_FIRST_PICKED_PORT = 32768


def _valid(ports: list[int]) -> set[int]:
    return {port for port in ports[:_MOST_PORTS] if 0 < port < 65536}


class PortWatch:
    """What it learns of the host's ports is only for the user, and never goes inside."""

    def __init__(self, plan: StartPlan, relay: Relay, events: Events) -> None:
        self._relay = relay
        self._events = events
        self._of_services = {service.port for service in plan.services}
        self._served: set[int] = set()  # Every port that has been open inside.
        self._tried_on_host: set[int] = set()
        self._connections: int | None = None
        self.listening: list[int] = []

    @property
    def on_host(self) -> list[int]:
        """The ports of localhost that were tried in vain inside, and that the host has open.

        One that opened inside later was tried while its server was starting.
        """
        return sorted(self._tried_on_host - self._served - self._of_services)[:_MOST_PORTS]

    async def _look(self) -> None:
        answer = await self._relay.ask(messages.ListPorts(), messages.Ports)
        refused = _valid(answer.refused)
        open_on_host = await asyncio.to_thread(system.listening_ports) if refused else set()
        before = self.listening, self.on_host
        self.listening = sorted(_valid(answer.listening) - self._of_services)
        self._served.update(self.listening)
        self._tried_on_host |= refused & open_on_host
        self._connections = answer.connections
        if (self.listening, self.on_host) != before:
            self._events.publish(PortsChanged(self.listening, self.on_host))

    async def connections_to_services(self) -> int | None:
        """How many have been made and closed so far. None if the kernel does not tell."""
        await asyncio.sleep(0.05)  # The kernel reports a socket a moment after it has closed.
        await self._look()
        return self._connections

    async def look_briefly(self) -> None:
        """Look now, unless the sandbox does not answer."""
        with logs.ignoring(OSError, SandgateError):
            async with asyncio.timeout(_PAUSE):
                await self._look()

    async def add_to(self, outcome: Outcome) -> None:
        await self.look_briefly()
        named = {port for port in self._served if port < _FIRST_PICKED_PORT}
        outcome.served = sorted(named | {*self.listening})[:_MOST_PORTS]
        outcome.wanted_from_host = self.on_host

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE)
            await self.look_briefly()
