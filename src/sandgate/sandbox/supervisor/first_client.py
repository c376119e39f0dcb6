"""The supervisor's connection to the client that asked for the start, until its session begins."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sandgate.base import logs, serialization
from sandgate.sandbox.protocol import control
from sandgate.sandbox.start.requester import ClientReporter

_PAUSE = 0.05


class ClientGone(BaseException):
    """The client that asked for the start has gone.

    Like KeyboardInterrupt, this is a BaseException, so that no `except Exception` catches it.
    """


class FirstClient:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.request: control.Start = self._receive(control.Start)
        self.requester = ClientReporter(
            self.send, lambda: self._receive(control.Answer), self.request.join
        )
        self._sending = threading.RLock()
        self._is_handed_over = False

    def _receive(self, kind: Any) -> Any:
        try:
            size = int.from_bytes(self.channel.recv(4, socket.MSG_WAITALL))
            content = self.channel.recv(size, socket.MSG_WAITALL) if size else b""
        except OSError:
            raise ClientGone from None
        if not size or len(content) < size:
            raise ClientGone
        return serialization.decode(content, kind)

    def send(self, reply: control.Reply) -> None:
        """Send a reply to the client, from any thread.

        A failure is not logged, since log lines are sent this way too, and that would never end.
        """
        with self._sending, suppress(BrokenPipeError, ConnectionResetError):
            if not self._is_handed_over:
                self.channel.sendall(control.encode_reply(reply))

    def hand_over(self) -> socket.socket:
        """Give up the connection, so that it can be served as an ordinary session's."""
        with self._sending:
            self._is_handed_over = True
        return self.channel

    def trace(self, line: logs.Line) -> None:
        if self.request.join.verbose:
            self.send(control.Trace(line.time, line.text))

    def has_gone(self) -> bool:
        try:
            self.channel.send(b"")
        except OSError:
            return True
        return False

    @contextmanager
    def interrupting_if_gone(self) -> Iterator[None]:
        """Raise ClientGone in the main thread if the client goes away during the block.

        The user's Ctrl-C reaches only the client. This makes it interrupt the supervisor's slow
        work, such as a build, as well.
        """
        is_over, main_thread = threading.Event(), threading.get_ident()

        def interrupt(*_: object) -> None:
            if not is_over.is_set():
                raise ClientGone

        def watch() -> None:
            while not is_over.wait(_PAUSE):
                if self.has_gone():
                    signal.pthread_kill(main_thread, signal.SIGTERM)
                    return

        signal.signal(signal.SIGTERM, interrupt)
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()
