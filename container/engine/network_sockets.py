"""Hands sockets of the sandbox's network to programs in the inner engine's network.

A socket stays in the network in which it was made, and nothing else joins the two networks. This
module also accepts connections, and copies data between sockets.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

ADDRESS = "/dev/shm/network-sockets"


def hand_out() -> NoReturn:
    """Gives each client a new socket.

    This must run in the sandbox's network. A client sends one byte, which is the address family
    that it wants.
    """
    server = socket.create_server(ADDRESS, family=socket.AF_UNIX, backlog=1024)
    while True:
        with suppress(OSError), server.accept()[0] as client:
            is_ipv6 = client.recv(1) == bytes([socket.AF_INET6])
            with socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET) as fresh:
                socket.send_fds(client, [b"."], [fresh.fileno()])


def of_sandbox(family: int = socket.AF_INET) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as source:
        source.connect(ADDRESS)
        source.sendall(bytes([family]))
        descriptors = socket.recv_fds(source, 1, 1)[1]
    if not descriptors:
        raise OSError("the sandbox has no such network")
    return socket.socket(fileno=descriptors[0])


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 17):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
        return
    for end in (source, target):  # The other direction must not wait for ever.
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def join(one: socket.socket, other: socket.socket) -> None:
    """Copies data in both directions, until both sockets have closed."""
    back = threading.Thread(target=_copy, args=(other, one), daemon=True)
    back.start()
    _copy(one, other)
    back.join()


def serve(server: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Accepts connections in the background, and handles each in a thread of its own."""

    def handle_one(client: socket.socket) -> None:
        with suppress(OSError), client:
            handle(client)

    def accept() -> None:
        while True:
            # Starting a thread raises RuntimeError at the limit on processes, which counts threads
            # too.
            with suppress(OSError, RuntimeError):
                threading.Thread(target=handle_one, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
