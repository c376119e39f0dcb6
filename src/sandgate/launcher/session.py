"""A command's stay in a sandbox."""

from __future__ import annotations

import queue
import socket
import threading
from contextlib import suppress

from sandgate import logs, serialization
from sandgate.errors import SandboxError
from sandgate.launcher import client
from sandgate.protocol import control
from sandgate.protocol.runs import Ending, Outcome
from sandgate.report import Reporter
from sandgate.workspace.model import Workspace


class SandboxLeft(SandboxError):
    """The sandbox ended before it had answered."""


class Session:
    """Keeps the sandbox up while it is open. Closing it ends all but a lasting command."""

    def __init__(
        self, ws: Workspace, sock: socket.socket, reporter: Reporter, *, take_over: bool = False
    ) -> None:
        """Joins through `sock`, which leads to the supervisor."""
        self.ws = ws
        self.control = client.Control(ws)
        self.folder = ""  # Where its command starts, from the workspace's root.
        self._socket = sock
        self.reporter = reporter
        self._replies = queue.SimpleQueue[control.AnyReply]()
        self._farewell: control.Left | None = None
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            info = self.ask(control.Join(logs.is_listened_to(), take_over))
        except BaseException:
            self.close()
            raise
        assert isinstance(info, control.SandboxInfo)
        self.info = info

    def _listen(self) -> None:
        with suppress(OSError, *serialization.MALFORMED), self._socket.makefile("rb") as reader:
            for line in reader:
                match control.decode_reply(line):
                    case control.Notice(text):
                        self.reporter.warn(text)
                    case control.Alert(text):
                        self.reporter.alert(text)
                    case control.Trace(time, text):
                        logs.detail(f"supervisor: {text}", at=time)
                    case reply:
                        self._replies.put(reply)
        hint = (
            f"`sandgate status{self.ws.flag}` shows the work that it left;"
            f" its log is {self.ws.paths.supervisor_log}"
        )
        self._replies.put(
            control.Left(Outcome(ended=Ending("the sandbox's supervisor died", hint)))
        )

    def _next_reply(self) -> control.AnyReply:
        """Once the supervisor has said goodbye, that is the answer to everything."""
        reply = self._farewell or self._replies.get()
        if isinstance(reply, control.Failure):
            raise reply.error()
        if isinstance(reply, control.Left):
            self._farewell = reply
        return reply

    def tell(self, request: control.Request) -> None:
        client.send(self._socket, request)

    def ask(self, request: control.Request) -> control.AnyReply:
        self.tell(request)
        reply = self._next_reply()
        if isinstance(reply, control.Left):
            ending = reply.outcome.ended or Ending("the sandbox ended")
            raise SandboxLeft(ending.cause, ending.hint)
        return reply

    def leave(self, code: int | None = None) -> Outcome:
        """Waits for a sync, but not for the tear-down. Returns what happened meanwhile."""
        self.tell(control.Leave(code))
        while not self._farewell:
            self._next_reply()
        self.close()
        return self._farewell.outcome

    @property
    def goes_on(self) -> bool:
        """After `leave`: whether its lasting command is still running."""
        return bool(self._farewell and self._farewell.goes_on)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
