"""A command's session: it sends requests to the supervisor, and shows the user what comes back."""

from __future__ import annotations

import queue
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack

from sandgate.base import logs, serialization
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.base.report import Reporter
from sandgate.sandbox.client import connection
from sandgate.sandbox.protocol import control
from sandgate.sandbox.protocol.runs import Ending, Outcome
from sandgate.workspace.model import Workspace

SUPERVISOR_DIED = "the sandbox's supervisor died"


class EndedBeforeAnswer(SandboxError):
    """The sandbox ended before its supervisor had answered a request."""


class Session:
    """One client's use of a sandbox, which stays up while any session is open.

    Closing a session ends its commands, except for a lasting command (see `control.Run`).
    """

    def __init__(
        self,
        ws: Workspace,
        sock: socket.socket,
        reporter: Reporter,
        request: control.Join | control.Start,
    ) -> None:
        """Send `request` on `sock`, a connection to the supervisor, and wait for the answer."""
        self.ws = ws
        self.control = connection.Control(ws)
        self.folder = ""  # Where the session's command starts, from the workspace's root.
        self.has_run_setup = False
        self.failed_step: str | None = None  # `setup` or `on_start`, if one has not succeeded.
        self.ended: Ending | None = None  # Set as soon as the sandbox has ended under the session.
        self._socket = sock
        self._progress = ExitStack()  # Closing this ends every progress display that is open.
        self._steps_shown: list[tuple[ExitStack, Callable[[str], None]]] = []
        self.reporter = reporter
        self._replies = queue.SimpleQueue[control.AnyReply]()
        self._left_reply: control.Left | None = None
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            info = self.ask(request)
        except BaseException:
            self.close()
            raise
        assert isinstance(info, control.SandboxInfo)
        self.info = info

    def _listen(self) -> None:
        with (
            logs.ignoring(OSError, *serialization.MALFORMED),
            self._socket.makefile("rb") as reader,
        ):
            for line in reader:
                match control.decode_reply(line):
                    case control.Notice(text):
                        self.reporter.warn(text)
                    case control.Alert(text):
                        self.reporter.alert(text)
                    case control.Trace(time, text):
                        logs.detail(f"supervisor: {text}", at=time)
                    case control.Left(outcome) as reply:
                        self.ended = outcome.ended
                        self._replies.put(reply)
                    case reply:
                        self._replies.put(reply)
        hint = (
            f"`sandgate status{self.ws.flag}` shows the work that it left;"
            f" its log is {self.ws.sandbox.supervisor_log}"
        )
        self.ended = self.ended or Ending(SUPERVISOR_DIED, hint)
        self._replies.put(control.Left(Outcome(ended=self.ended)))

    def _show_progress(self, progress: control.Progress) -> None:
        if progress.stage == "begin":
            stack = self._progress.enter_context(ExitStack())
            show = stack.enter_context(self.reporter.progress(progress.text))
            self._steps_shown.append((stack, show))
        elif self._steps_shown and progress.stage == "update":
            self._steps_shown[-1][1](progress.text)
        elif self._steps_shown:
            self._steps_shown.pop()[0].close()

    def _fetch_key(self, name: str) -> control.Answer:
        # The settings are slow to load, and most commands have no use for them.
        from sandgate.gateway.credentials import keys, sources
        from sandgate.workspace.settings import settings_for

        ws = self.ws.read_lead()
        settings = settings_for(ws).settings
        try:
            key = keys.all_keys(ws.home, settings, settings_only=ws.scratch)[name]
            return control.Answer(key_value=sources.read_key(key, ws.home, settings).value)
        except SandgateError as error:
            return control.Answer(failure=(error.cause, error.hint))

    def _serve_until_reply(self) -> control.AnyReply:
        """Wait for the reply to a request.

        Until it comes, show the supervisor's messages and progress, and answer its questions.
        """
        while True:
            match reply := self._replies.get():
                case control.UserMessage(kind, text):
                    getattr(self.reporter, kind)(text)
                case control.Progress():
                    self._show_progress(reply)
                case control.Question(text):
                    self.tell(control.Answer(agrees=self.reporter.agrees(text)))
                case control.KeyWanted(name):
                    self.tell(self._fetch_key(name))
                case _:
                    return reply

    def _next_reply(self) -> control.AnyReply:
        """The next reply.

        Once the supervisor has sent `Left`, that is the reply to every request.
        """
        try:
            reply = self._left_reply or self._serve_until_reply()
        finally:
            self._steps_shown.clear()
            self._progress.close()
        if isinstance(reply, control.Failure):
            raise reply.error()
        if isinstance(reply, control.Left):
            self._left_reply = reply
        return reply

    def tell(self, request: control.Request) -> None:
        connection.send(self._socket, request)

    def ask(self, request: control.Request) -> control.AnyReply:
        self.tell(request)
        reply = self._next_reply()
        if isinstance(reply, control.Left):
            ending = reply.outcome.ended or Ending("the sandbox ended")
            raise EndedBeforeAnswer(ending.cause, ending.hint)
        return reply

    def _ask_if_ready(self, request: control.Request) -> control.Ready:
        ready = self.ask(request)
        assert isinstance(ready, control.Ready)
        self.failed_step = ready.unfinished_step
        return ready

    def get_ready(self, purpose: control.Purpose) -> None:
        if self._ask_if_ready(control.GetReady(purpose)).needs_setup:
            self.run_setup(purpose)

    def run_setup(self, purpose: control.Purpose) -> None:
        """Have the supervisor run `setup` and `on_start`, where they are due.

        For a shell, Ctrl-C ends only that, and the shell opens.
        """
        self.has_run_setup = True
        try:
            self._ask_if_ready(control.RunSetup())
        except KeyboardInterrupt:
            self.reporter.warn("the set-up was interrupted, and will run again at the next start")
            if not purpose.tolerates_failures:
                raise
            # `SkipSetup` has no reply of its own, so this waits for the reply to `RunSetup`.
            self.ask(control.SkipSetup())

    def leave(self, code: int | None = None) -> Outcome:
        """End the session, and return what happened in the sandbox while it was open.

        This waits for a sync, but not for the container's removal.
        """
        self.tell(control.Leave(code))
        while not self._left_reply:
            self._next_reply()
        self.close()
        return self._left_reply.outcome

    @property
    def goes_on(self) -> bool:
        """After `leave`: whether the session's lasting command is still running."""
        return bool(self._left_reply and self._left_reply.goes_on)

    def close(self) -> None:
        with logs.ignoring(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
