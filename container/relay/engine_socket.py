"""The socket that DOCKER_HOST names. At its first connection, the supervisor starts the engine."""

import json
import socket
from contextlib import suppress

from relay import ports
from relay.connection import Connection
from relay.ends import End, FirstLine, join
from relay.yamux import Session

_BROKER_PORT = 7781
_REQUEST = b"POST /_engine HTTP/1.1\r\nHost: 127.0.0.1:7781\r\nConnection: close\r\n\r\n"
_REFUSAL = b"HTTP/1.1 503 No engine\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"


def _refuse(client: socket.socket, message: str) -> None:
    connection = Connection()
    join(connection, End())
    connection.open(client)
    connection.write(_REFUSAL + json.dumps({"message": message}).encode())
    connection.write_eof()


class EngineSocket:
    def __init__(self, session: Session, folder: str) -> None:
        self._session = session
        self._folder = folder
        self._has_started = False
        self._waiting: list[socket.socket] = []

    def listen(self) -> None:
        with suppress(OSError):  # `docker` then says that nothing answers.
            path = f"{self._folder}/docker.sock"
            server = socket.create_server(path, family=socket.AF_UNIX, backlog=1024)
            ports.accept_on(server, self._serve)

    def _connect(self, client: socket.socket) -> None:
        engine = socket.socket(socket.AF_UNIX)
        engine.setblocking(False)
        engine.connect(f"{self._folder}/daemon.sock")
        to_client, to_engine = Connection(), Connection()
        join(to_client, to_engine)
        to_client.open(client)
        to_engine.open(engine)

    def _serve(self, client: socket.socket) -> None:
        if self._has_started:
            # If this fails, the engine has ended, and is started again below.
            with suppress(OSError):
                self._connect(client)
                return
        self._has_started = False
        self._waiting.append(client)
        if len(self._waiting) == 1:
            self._ask_supervisor()

    def _ask_supervisor(self) -> None:
        def on_status_line(status_line: bytes) -> None:
            stream.write_eof()
            status, _, reason = status_line.decode().strip().partition(" ")[2].partition(" ")
            self._has_started = status == "200"
            self._serve_waiting(reason or "Sandgate did not answer")

        stream = self._session.open(_BROKER_PORT)
        join(stream, FirstLine(on_status_line))
        stream.write(_REQUEST)

    def _serve_waiting(self, reason: str) -> None:
        clients, self._waiting = self._waiting, []
        for client in clients:
            if not self._has_started:
                _refuse(client, reason)
                continue
            try:
                self._connect(client)
            except OSError as error:
                _refuse(client, f"the engine cannot be reached: {error.strerror}")
