"""Serves the tunnel. A stream that the host opens starts with a line of JSON that names its purpose."""

import fcntl
import json
import os
import resource
import select
import signal
import sys
import time
from contextlib import suppress
from io import FileIO

from relay import commands, loop, ports, prepare, processes, sockets, system
from relay.connection import Connection, close_abandoned
from relay.ends import FirstLine, join
from relay.engine_socket import EngineSocket
from relay.names import Names
from relay.yamux import Session, Stream

TYPE_CHECKING = False  # `typing` is slow to load.
if TYPE_CHECKING:
    from typing import Any

VERSION = 6  # Of the messages in src/sandgate/sandbox/protocol/relay.py.
_BUFFER_SIZE = 1024**2
_SWEEP_SECONDS = 5
_MAX_DESCRIPTORS = 1024**2
Json = dict[str, object]


class Relay:
    def __init__(self) -> None:
        self._session = Session(self._send, self._accept)
        self._listeners = ports.Listeners(self._session)
        self._names = Names(self._session)
        self._closed_sockets = sockets.ClosedSockets(self._names)
        self._input = FileIO(0, closefd=False)
        self._buffer = memoryview(bytearray(_BUFFER_SIZE))
        self._heard_at = time.monotonic()
        self._watchdog: float | None = None

    def _prepare(self, message: dict[str, "Any"]) -> Json:
        if message.pop("version") != VERSION:
            return {"version": VERSION}
        self._watchdog = message.pop("watchdog") or None
        folder = message.pop("engine_sockets")
        answer = {"version": VERSION, **prepare.prepare(**message)}
        if "unwritable" in answer:  # The host will ask again.
            return answer
        if folder:
            EngineSocket(self._session, folder).listen()
        if processes.is_in_container():
            self._closed_sockets.watch()
            answer |= {"started": system.note_start(), "has_saved_system": system.is_saved()}
            try:
                self._names.serve()
            except OSError as error:
                answer["no_names"] = error.strerror
        return answer

    def _ports(self) -> Json:
        closed, found = (
            self._closed_sockets,
            sockets.listeners() if processes.is_in_container() else [],
        )
        listening = {
            port for address, port in found if not self._names.is_listening_at(address, port)
        }
        refused, closed.refused = closed.refused, set()
        return {
            "listening": sorted(listening - self._listeners.ports),
            "refused": sorted(refused),
            "connections": closed.connections if closed.is_watching else None,
        }

    def _answer(self, stream: Stream, line: bytes) -> Json | None:
        """Carries out the host's message, and returns the answer.

        None means that there is no answer, because the stream stays open for a connection or a
        command.
        """
        message = json.loads(line)
        match message.pop("op"):
            case "prepare":
                return self._prepare(message)
            case "ping":
                pass
            case "end_others":
                processes.end_others()
            case "configure":
                for name, content in message["files"].items():
                    prepare.write_file(f"{prepare.FILES}/.draft", content)
                    os.rename(f"{prepare.FILES}/.draft", f"{prepare.FILES}/{name}")
                self._names.listen_at({(address, port) for address, port in message["addresses"]})
                self._closed_sockets.counted_ports = message["service_ports"]
                return {"busy": self._listeners.change_to(message["ports"])}
            case "list_ports":
                return self._ports()
            case "check_system":
                return {
                    "may_have_changed": processes.is_in_container() and system.may_have_changed()
                }
            case "read":
                return {"contents": [processes.read_start(path) for path in message["files"]]}
            case "control":
                commands.send_control(message["id"], message["line"])
            case "dial":
                join(stream, connection := Connection())
                ports.dial(connection, message["port"])
                return None
            case "run":
                commands.start(stream, message["id"], message["request"])
                return None
        return {}

    def _accept(self, stream: Stream) -> None:
        def serve(line: bytes) -> None:
            try:
                answer = self._answer(stream, line)
            except (OSError, ValueError) as error:
                answer = {"error": str(error)}
            if answer is not None:
                stream.write(json.dumps(answer).encode() + b"\n")
                stream.write_eof()

        join(stream, FirstLine(serve))

    def _send(self, frame: bytes) -> None:
        rest = memoryview(frame)
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                if not select.select([], [1], [], self._watchdog)[1]:
                    sys.exit()
            except OSError:
                sys.exit()

    def _receive(self) -> None:
        size: int | None = 0
        with suppress(OSError):
            size = self._input.readinto(self._buffer)
        if size == 0:
            sys.exit()
        if size:
            self._session.receive(self._buffer[:size])
            self._heard_at = time.monotonic()

    def _is_abandoned(self) -> bool:
        return self._watchdog is not None and time.monotonic() - self._heard_at >= self._watchdog

    def serve(self) -> None:
        """Serves the tunnel until its input ends, or is silent for longer than the watchdog allows.

        Silence counts, because a remote engine may never notice that the supervisor's connection
        has dropped.
        """
        loop.watch(self._input, self._receive)
        swept_at = time.monotonic()
        while True:
            loop.run_once(min(self._watchdog or _SWEEP_SECONDS, _SWEEP_SECONDS))
            if time.monotonic() - swept_at >= _SWEEP_SECONDS:
                swept_at = time.monotonic()
                close_abandoned()
            if self._is_abandoned():
                # The relay may itself have been suspended, so it looks for waiting input before it
                # gives up.
                loop.run_once(0)
                if self._is_abandoned():
                    return


def limit_open_files() -> None:
    """Allows many open files, but not the billion that an engine under systemd may allow.

    Some programs close every possible descriptor in turn, which would take minutes. The hard limit
    is lowered too, since Node raises its children's limit to that.
    """
    most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MAX_DESCRIPTORS)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _set_up_process() -> None:
    """Sets up signals, the limit on open files, and stdio. Commands inherit the first two."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So the kernel reaps the runners.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    limit_open_files()
    os.set_blocking(1, False)
    if sys.platform == "linux":
        with suppress(OSError):  # Not every engine makes stdin a pipe.
            fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, _BUFFER_SIZE)


def main() -> None:
    _set_up_process()
    Relay().serve()
