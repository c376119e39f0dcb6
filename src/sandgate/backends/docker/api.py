"""A small client for the engine's HTTP API.

Starting a sandbox takes only a handful of requests, and importing docker-py would take longer than
they do. docker-py is used only to build, pull and push images; see `sdk`.
"""

from __future__ import annotations

import http.client
import json
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast
from urllib.parse import unquote_plus, urlencode

from sandgate.backends.docker import advice
from sandgate.backends.docker.connection import Dialler
from sandgate.base import logs
from sandgate.base.errors import EngineError, EngineRefusal
from sandgate.config.endpoint import Endpoint

_TIMEOUT = 300
_UPGRADE = {"Connection": "Upgrade", "Upgrade": "tcp"}


class EngineRefused(EngineRefusal):
    def __init__(self, status: int, body: bytes) -> None:
        text = body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            text = json.loads(body)["message"]
        super().__init__(
            f"the engine refused: {text.strip()}", advice.explain(text) or "run `sandgate doctor`"
        )
        self.status = status


class _Unbuffered:
    """Wraps a socket so that reading a response's headers does not consume the stream too."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def makefile(self, mode: str) -> socket.SocketIO:
        return self._socket.makefile("rb", buffering=0)


class Api:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.dialler = Dialler(endpoint)

    @contextmanager
    def _exchange(
        self, method: str, target: str, body: object, *, upgrade: bool = False
    ) -> Iterator[tuple[socket.socket, http.client.HTTPResponse]]:
        """Send a request, and yield its socket and response. An error status raises EngineRefused.

        Bodies are never logged, because they hold the values of environment variables.
        """
        began = time.monotonic()
        content = b"" if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(_UPGRADE if upgrade else {})}
        with self.dialler.dial() as sock:
            sock.settimeout(_TIMEOUT)
            connection = http.client.HTTPConnection("engine")
            connection.sock = sock
            # If sending fails, reading the response gives the better error.
            with logs.ignoring(OSError):
                connection.request(method, target, content, headers)
            source = cast(socket.socket, _Unbuffered(sock)) if upgrade else sock
            try:
                with http.client.HTTPResponse(source) as response:
                    response.begin()
                    logs.info(
                        f"engine {method} {unquote_plus(target)}: {response.status}, {logs.took(began)}"
                    )
                    if response.status >= 400:
                        raise EngineRefused(response.status, response.read(1 << 16))
                    yield sock, response
            except TimeoutError:
                raise EngineError(
                    f"the engine at {self.endpoint.url} is too slow: it said nothing for {_TIMEOUT} seconds",
                    "wait until the machine is less busy, or restart the engine",
                ) from None
            except (OSError, http.client.HTTPException):
                raise self.dialler.lost() from None

    def raw(self, method: str, path: str, body: object = None, **query: object) -> bytes:
        for name, value in query.items():
            if isinstance(value, dict):
                query[name] = json.dumps(value)
        target = f"{path}?{urlencode(query)}" if query else path
        with self._exchange(method, target, body) as (_, response):
            return response.read()

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        answer = self.raw(method, path, body, **query)
        try:
            return json.loads(answer) if answer or method == "GET" else None
        except ValueError:
            raise self.dialler.lost() from None

    def find(self, path: str) -> Any:
        """GET `path`. Returns None if the engine answers 404."""
        try:
            return self.call("GET", path)
        except EngineRefused as error:
            if error.status == 404:
                return None
            raise

    def delete(self, path: str, **query: object) -> None:
        """DELETE `path`. It is no error if the object is gone already."""
        try:
            self.raw("DELETE", path, None, **query)
        except EngineRefused as error:
            if error.status != 404:
                raise

    @contextmanager
    def download(self, target: str) -> Iterator[IO[bytes]]:
        with self._exchange("GET", target, None) as (_, response):
            yield response

    def stream(self, target: str, body: object = None) -> socket.socket:
        """Upgrade a request to a raw stream, and return the socket, which leads to a container."""
        with self._exchange("POST", target, body, upgrade=True) as (sock, _):
            handed_over = sock.dup()
        handed_over.settimeout(None)
        return handed_over
