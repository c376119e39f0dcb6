"""The supervisor's way to reach the user during a start: through the client that is waiting."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.sandbox.protocol import control


class ClientReporter(Reporter):
    """A `Reporter` that sends all to a client, where `client/session.py` shows or answers it.

    Its methods block. One that a session has made must be used only on a worker thread, since its
    messages are sent by the event loop.
    """

    def __init__(
        self,
        send: Callable[[control.Reply], None],
        receive: Callable[[], control.Answer],
        request: control.Join,
    ) -> None:
        self._send = send
        self._receive = receive
        self._request = request

    def tell(self, message: str) -> None:
        self._send(control.UserMessage("tell", message))

    def note(self, message: str) -> None:
        self._send(control.UserMessage("note", message))

    def warn(self, message: str) -> None:
        self._send(control.UserMessage("warn", message))

    def can_ask(self) -> bool:
        return self._request.can_ask

    def agrees(self, question: str) -> bool:
        self._send(control.Question(question))
        return self._receive().agrees

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        self._send(control.Progress("begin", title))
        try:
            yield lambda line: self._send(control.Progress("update", line))
        finally:
            self._send(control.Progress("end"))

    def fetch_key(self, name: str) -> str:
        self._send(control.KeyWanted(name))
        answer = self._receive()
        if answer.failure:
            raise SandgateError(*answer.failure)
        logs.protect(answer.key_value)
        return answer.key_value
