"""Published ports: listeners on the host's loopback that lead into the sandbox."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping

from sandgate.base import logs
from sandgate.base.errors import SandboxError
from sandgate.config.addresses import Publish
from sandgate.gateway.policy.gatekeeper import Gatekeeper
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.tunnel import Stream


def _listen(port: int) -> socket.socket:
    with socket.socket() as probe:
        # On macOS a bind to loopback succeeds beside a wildcard listener, and takes its traffic.
        if port and probe.connect_ex(("127.0.0.1", port)) == 0:
            raise OSError("it is in use")
    return socket.create_server(("127.0.0.1", port), backlog=512)


class Publisher:
    def __init__(self, dial: Callable[[int], Awaitable[Stream]], gatekeeper: Gatekeeper) -> None:
        self._dial = dial
        self._gatekeeper = gatekeeper
        self._open: dict[Publish, tuple[socket.socket, set[asyncio.Task[None]]]] = {}

    @property
    def ports(self) -> dict[str, int]:
        """Maps each published port of the sandbox to the host's port that leads to it."""
        return {str(port.inside): sock.getsockname()[1] for port, (sock, _) in self._open.items()}

    def update(self, wanted: Mapping[int, Publish]) -> None:
        loop = asyncio.get_running_loop()
        for port in self._open.keys() - set(wanted.values()):
            listener, tasks = self._open.pop(port)
            loop.remove_reader(listener.fileno())
            listener.close()
            for task in tasks:
                task.cancel()
        for port in sorted(set(wanted.values()) - self._open.keys(), key=lambda p: not p.outside):
            try:
                listener = _listen(port.outside or port.inside)
            except OSError:
                if port.outside:
                    raise SandboxError(
                        f"cannot publish on the host's port {port.outside}: it is busy or reserved",
                        f"free it, or publish just {port.inside} and a free port is picked",
                    ) from None
                listener = _listen(0)
            listener.setblocking(False)
            self._open[port] = listener, set()
            loop.add_reader(listener.fileno(), self._accept, port)

    def _accept(self, port: Publish) -> None:
        listener, tasks = self._open[port]
        with logs.ignoring(OSError):
            task = asyncio.create_task(self._serve(Link(listener.accept()[0]), port.inside))
            tasks.add(task)
            task.add_done_callback(tasks.discard)

    def _charge(self, size: int) -> None:
        if self._gatekeeper.charge(size):
            raise ConnectionResetError

    async def _serve(self, link: Link, port: int) -> None:
        link.before_send = self._charge
        try:
            with logs.ignoring(OSError):
                stream = await self._dial(port)
                try:
                    await link.splice(stream)
                finally:
                    stream.close()
        finally:
            link.close()
