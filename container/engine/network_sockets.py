"""Sockets of the sandbox's network, for programs in the engine's own. Nothing else joins the two."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

ADDRESS = "/dev/shm/network-sockets"


def hand_out() -> NoReturn:
    """This runs in the sandbox's network. A client sends one byte, the address family."""
    server = socket.create_server(ADDRESS, family=socket.AF_UNIX, backlog=1024)
    while True:
        with suppress(OSError), server.accept()[0] as client:
            is_six = client.recv(1) == bytes([socket.AF_INET6])
            with socket.socket(socket.AF_INET6 if is_six else socket.AF_INET) as fresh:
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
    """Until both have closed."""
    back = threading.Thread(target=_copy, args=(other, one), daemon=True)
    back.start()
    _copy(one, other)
    back.join()


def serve(server: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Returns at once. Each connection gets a thread."""

    def one(client: socket.socket) -> None:
        with suppress(OSError), client:
            handle(client)

    def accept() -> None:
        while True:
            with suppress(OSError, RuntimeError):  # The limit on processes counts threads.
                threading.Thread(target=one, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
