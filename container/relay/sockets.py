"""Learns from the kernel which TCP ports are open in the sandbox, and which were tried in vain.

It uses sock_diag, as `ss` does, which needs no capability.
"""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from relay import loop
from relay.names import Names

_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_CLOSED_TCP_SOCKETS = 1 | 4  # The groups that hear of each one, for IPv4 and for IPv6.
_LISTEN = 10
_HEADER = struct.Struct("IHHII")
_SOCKET = struct.Struct("!B3xHH16s16s")  # The family, both ports and both addresses.
_ATTRIBUTES_AT, _TCP_INFO = 72, 2
_COUNTERS = struct.Struct("120xQ8xII")  # Bytes acknowledged, segments sent, segments received.
_MOST_REFUSED = 100


def _netlink() -> socket.socket:
    return socket.socket(getattr(socket, "AF_NETLINK", -1), socket.SOCK_RAW, _SOCK_DIAG)


def _messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        size, kind, *_ = _HEADER.unpack_from(data, at)
        yield kind, data[at + _HEADER.size : at + size]
        at += (size + 3) & ~3


def _address(family: int, packed: bytes) -> str:
    text = socket.inet_ntop(family, packed[:4] if family == socket.AF_INET else packed)
    return text.removeprefix("::ffff:")


def _was_refused(message: bytes) -> bool:
    """Whether a closed socket had sent its first segment, and had no more than a reset back."""
    at = _ATTRIBUTES_AT
    while at < len(message):
        size, kind = struct.unpack_from("HH", message, at)
        if kind == _TCP_INFO and size >= 4 + _COUNTERS.size:
            acknowledged, sent, received = _COUNTERS.unpack_from(message, at + 4)
            return bool(not acknowledged and sent and received <= 1)
        at += max(4, (size + 3) & ~3)
    return False


def _listeners_of(family: int) -> Iterator[tuple[str, int]]:
    request = struct.pack("BBxxI48x", family, socket.IPPROTO_TCP, 1 << _LISTEN)
    with _netlink() as kernel:
        kernel.send(
            _HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0) + request
        )
        while True:
            for kind, message in _messages(kernel.recv(1 << 16)):
                if kind != _BY_FAMILY:
                    if any(message[:4]):
                        raise OSError("the kernel lists no sockets")
                    return
                _, port, _, address, _ = _SOCKET.unpack_from(message)
                yield _address(family, address), port


def _listeners_in_proc() -> Iterator[tuple[str, int]]:
    for family, name in ((socket.AF_INET, "tcp"), (socket.AF_INET6, "tcp6")):
        with suppress(OSError), open(f"/proc/net/{name}") as table:
            for _, local, _, state, *_ in map(str.split, table):
                if state == f"{_LISTEN:02X}":
                    address, port = local.split(":")
                    words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
                    yield _address(family, struct.pack(f"{len(words)}I", *words)), int(port, 16)


def listeners() -> list[tuple[str, int]]:
    """The address and port of each listening socket."""
    try:
        return [*_listeners_of(socket.AF_INET), *_listeners_of(socket.AF_INET6)]
    except OSError:  # gVisor has no sock_diag. The tables in /proc take a hundred times as long.
        return list(_listeners_in_proc())


class ClosedSockets:
    """Hears of each TCP socket that closes.

    The kernel forgets the port of a refused connection whose program waited for it with no timeout,
    so such a refusal goes unheard.
    """

    def __init__(self, names: Names) -> None:
        self._names = names
        self.is_watching = False
        self.refused: set[int] = set()  # Ports of localhost.
        self.counted_ports: list[int] = []
        self.connections = 0  # How many were made to those ports.

    def watch(self) -> None:
        with suppress(OSError):
            kernel = _netlink()
            kernel.bind((0, _CLOSED_TCP_SOCKETS))
            kernel.setblocking(False)
            loop.watch(kernel, lambda: self._receive(kernel))
            self.is_watching = True

    def _receive(self, kernel: socket.socket) -> None:
        refused = set[tuple[str, int]]()
        with suppress(OSError):  # Nothing more has come, or a flood has been cut short.
            for _ in range(256):
                for _, message in _messages(kernel.recv(1 << 12)):
                    family, _, port, _, address = _SOCKET.unpack_from(message)
                    if port and _was_refused(message):
                        refused.add((_address(family, address), port))
                    elif port in self.counted_ports:
                        self.connections += 1
        for address, port in refused:
            if name := self._names.name_at(address):
                self._names.note_refusal(name, port)
            elif address in ("127.0.0.1", "::1") and len(self.refused) < _MOST_REFUSED:
                self.refused.add(port)
