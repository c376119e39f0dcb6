"""Listens on the loopback ports that lead out of the sandbox, and dials ports inside it."""

import errno
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from relay import loop
from relay.connection import Connection
from relay.ends import join
from relay.yamux import Session

Address = tuple[socket.AddressFamily, str]
_IPV4: Address = (socket.AF_INET, "127.0.0.1")
_IPV6: Address = (socket.AF_INET6, "::1")


def accept_on(server: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    def accept() -> None:
        try:
            client, _ = server.accept()
        except OSError as error:
            # Out of descriptors. The client stays in the queue, so pause or the loop would spin.
            if error.errno in (errno.EMFILE, errno.ENFILE):
                time.sleep(0.01)
            return
        serve(client)

    server.setblocking(False)
    loop.watch(server, accept)


class Listeners:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._servers: dict[int, list[socket.socket]] = {}

    @property
    def ports(self) -> set[int]:
        return set(self._servers)

    def _listen(self, address: Address, port: int) -> None:
        def serve(client: socket.socket) -> None:
            connection = Connection()
            join(connection, self._session.open(port))
            connection.open(client)

        server = socket.create_server((address[1], port), family=address[0], backlog=1024)
        self._servers.setdefault(port, []).append(server)
        accept_on(server, serve)

    def change_to(self, ports: list[int]) -> list[int]:
        """Listens on exactly these ports. Returns the ports that another program has taken."""
        for port in self._servers.keys() - ports:
            for server in self._servers.pop(port):
                loop.close(server)
        for port in set(ports) - self._servers.keys():
            with suppress(OSError):  # IPv6 comes second, since not every kernel has it.
                self._listen(_IPV4, port)
                self._listen(_IPV6, port)
        return [port for port in ports if port not in self._servers]


def dial(connection: Connection, port: int, addresses: Sequence[Address] = (_IPV4, _IPV6)) -> None:
    """Gives the connection a socket to the first address that answers."""
    try:
        family, host = addresses[0]
        sock = socket.socket(family)
    except (IndexError, OSError):
        connection.fail()
        return

    def on_result(error: int) -> None:
        if error:
            loop.close(sock)
            dial(connection, port, addresses[1:])
        else:
            loop.watch(sock)
            connection.open(sock)

    sock.setblocking(False)
    error = sock.connect_ex((host, port))
    if error == errno.EINPROGRESS:
        loop.watch(
            sock, write=lambda: on_result(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        )
    else:
        on_result(error)
