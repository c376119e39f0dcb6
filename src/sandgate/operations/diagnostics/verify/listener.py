"""A port on the host's loopback that records whatever reaches it."""

from __future__ import annotations

import json
import re
import socket
import threading

from sandgate.base import logs

ANSWER = "verify-listener"
TOKENS = 10  # Each reply claims to have used this many tokens, as a model's reply would.
_BODY = json.dumps({"text": ANSWER, "usage": {"input_tokens": TOKENS}})
_REPLY = f"HTTP/1.1 200 OK\r\nContent-Length: {len(_BODY)}\r\nConnection: close\r\n\r\n{_BODY}"
_POLL_SECONDS = 0.05


class Listener:
    def __init__(self, kind: int, path: str = "") -> None:
        """Listen on a free loopback port, or on a Unix socket at `path` if that is given."""
        self._socket = socket.socket(socket.AF_UNIX if path else socket.AF_INET, kind)
        self._socket.bind(path or ("127.0.0.1", 0))
        self._socket.settimeout(_POLL_SECONDS)
        self.port: int = 0 if path else self._socket.getsockname()[1]
        self.received: list[bytearray] = []
        if kind == socket.SOCK_STREAM:
            self._socket.listen()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        # A thread that still waited on the socket would keep the port open, and could take
        # connections from the next socket that gets the same descriptor.
        self._closing.set()
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while not self._closing.is_set():
            with logs.ignoring(OSError):
                if self._socket.type == socket.SOCK_DGRAM:
                    self.received.append(bytearray(self._socket.recv(4096)))
                else:
                    with self._socket.accept()[0] as client:
                        self._answer(client)

    def _answer(self, client: socket.socket) -> None:
        self.received.append(request := bytearray())
        client.settimeout(_POLL_SECONDS)
        while not _is_complete(request):
            try:
                chunk = client.recv(1 << 16)
            except TimeoutError:
                if self._closing.is_set():
                    return
                continue
            if not chunk:
                return
            request += chunk
        client.sendall(_REPLY.encode())


def _is_complete(request: bytearray) -> bool:
    # This begins a TLS handshake. No HTTP request will follow, so answer at once.
    if request.startswith(b"\x16"):
        return True
    head, blank_line, body = request.partition(b"\r\n\r\n")
    size = re.search(rb"(?i)content-length: (\d+)", head)
    return bool(blank_line) and len(body) >= (int(size[1]) if size else 0)
