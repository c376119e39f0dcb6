"""Requests to the engine's HTTP API.

Starting a sandbox takes a handful of them, and importing docker-py takes longer than they do. That
library does the builds and pulls; see `sdk`.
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
            f"the engine refused: {text.strip()}", advice.about(text) or "run `sandgate doctor`"
        )
        self.status = status


class _Unbuffered:
    """Lets a response's head be read without taking any of the stream that follows it."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def makefile(self, mode: str) -> socket.SocketIO:
        return self._socket.makefile("rb", buffering=0)


class Api:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.dialler = Dialler(endpoint)

    def __reduce__(self) -> tuple[type[Api], tuple[Endpoint]]:
        """The programs that the dialler has started stay with this process."""
        return Api, (self.endpoint,)

    @contextmanager
    def _exchange(
        self, method: str, target: str, body: object, *, upgrade: bool = False
    ) -> Iterator[tuple[socket.socket, http.client.HTTPResponse]]:
        """Yields a response that is no refusal. Bodies hold variables, so they are never logged."""
        began = time.monotonic()
        content = b"" if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(_UPGRADE if upgrade else {})}
        with self.dialler.dial() as sock:
            sock.settimeout(_TIMEOUT)
            connection = http.client.HTTPConnection("engine")
            connection.sock = sock
            with logs.ignoring(OSError):  # The read that follows explains more.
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
        """None if there is no such thing."""
        try:
            return self.call("GET", path)
        except EngineRefused as error:
            if error.status == 404:
                return None
            raise

    def delete(self, path: str, **query: object) -> None:
        """It may be gone already."""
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
        """The connection itself, once the engine has handed it to a container."""
        with self._exchange("POST", target, body, upgrade=True) as (sock, _):
            handed_over = sock.dup()
        handed_over.settimeout(None)
        return handed_over
