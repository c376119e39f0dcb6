"""Lets any program reach an allowed host by its name, with no proxy variables.

The relay is the sandbox's name server. It asks the supervisor on which ports a name is allowed,
gives the name a loopback address, and listens there. The supervisor judges each connection again.
"""

import socket
from collections.abc import Callable
from contextlib import suppress

from relay import dns, loop, ports
from relay.connection import Connection
from relay.ends import FirstLine, join
from relay.yamux import Session, Stream

NAMES_PORT = (
    0  # No listener has this port. A stream to it starts with a line that says its purpose.
)
_FIRST_ADDRESS = "127.198.0.2"
_MOST_LISTENERS = 1024
_MOST_WAITING = 256
Target = tuple[str, int]


class Names:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._addresses = dns.Addresses(_FIRST_ADDRESS)
        self._servers: dict[Target, socket.socket] = {}  # The least lately wanted comes first.
        self._fixed: set[Target] = set()
        # Resolvers repeat a question that takes long, and the user should be asked only once.
        self._waiting: dict[str, list[Callable[[str | None], None]]] = {}

    def serve(self) -> None:
        server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        server.bind(("127.0.0.1", 53))
        server.setblocking(False)
        loop.watch(server, lambda: self._receive(server))

    def is_listening_at(self, address: str, port: int) -> bool:
        return (address, port) in self._servers

    def name_at(self, address: str) -> str | None:
        return self._addresses.names.get(address)

    def _open(self, line: str) -> Stream:
        stream = self._session.open(NAMES_PORT)
        stream.write(f"{line}\n".encode())
        return stream

    def _tell(self, line: str, use: Callable[[bytes], None] = lambda answer: None) -> None:
        stream = self._open(line)
        stream.write_eof()
        join(stream, FirstLine(use))

    def _listen(self, host: str, address: str, port: int) -> bool:
        """False if a server in the sandbox has taken the port on every address."""

        def serve(client: socket.socket) -> None:
            connection = Connection()
            join(connection, self._open(f"connect {host} {port}"))
            connection.open(client)

        server = self._servers.pop((address, port), None)
        if not server:
            try:
                server = socket.create_server((address, port), backlog=1024, reuse_port=True)
            except OSError:
                return False
            ports.accept_on(server, serve)
        self._servers[address, port] = server
        if len(self._servers) > _MOST_LISTENERS + len(self._fixed):
            self._close(next(target for target in self._servers if target not in self._fixed))
        return True

    def _close(self, target: Target) -> None:
        if server := self._servers.pop(target, None):
            loop.close(server)

    def listen_at(self, targets: set[Target]) -> None:
        """Listens at the loopback addresses that rules name, which need no look-up."""
        for target in self._fixed - targets:
            self._close(target)
        self._fixed = targets
        for address, port in targets:
            self._listen(address, address, port)

    def _address_for(self, name: str, allowed_ports: list[int]) -> str | None:
        address = self._addresses.of(name) if allowed_ports else None
        if not address:
            return None
        busy = [port for port in allowed_ports if not self._listen(name, address, port)]
        # A connection to such a port would reach that server, and take it for the host.
        for port in busy:
            self._tell(f"busy {name} {port}")
        return None if busy == allowed_ports else address

    def _look_up(self, name: str, use: Callable[[str | None], None]) -> None:
        def on_answer(line: bytes) -> None:
            address = self._address_for(name, [int(word) for word in line.split()])
            for each in self._waiting.pop(name):
                each(address)

        if sum(map(len, self._waiting.values())) >= _MOST_WAITING:
            return  # The resolver will ask again.
        self._waiting.setdefault(name, []).append(use)
        if len(self._waiting[name]) == 1:
            self._tell(f"look-up {name} 0", on_answer)

    def note_refusal(self, name: str, port: int) -> None:
        """A program found nothing listening at the name's address. If it may, its next try works."""

        def on_answer(line: bytes) -> None:
            self._address_for(name, [int(word) for word in line.split()])

        self._tell(f"look-up {name} {port}", on_answer)

    def _receive(self, server: socket.socket) -> None:
        def reply(address: str | None) -> None:
            with suppress(OSError):
                server.sendto(question.answer(address), client)

        try:
            packet, client = server.recvfrom(1500)
            question = dns.Question(packet)
        except (OSError, ValueError):
            return
        if not question.wants_address or not question.name:
            reply(None)
        elif f".{question.name}".endswith(".localhost"):
            reply("127.0.0.1")
        else:
            self._look_up(question.name, reply)
