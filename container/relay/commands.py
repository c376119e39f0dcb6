"""Starts a runner for each command. A runner is a fork of the relay, so it has nothing to load."""

import fcntl
import gc
import os
import socket
from contextlib import suppress

from relay import runner
from relay.connection import Connection
from relay.ends import End, join


def _become_runner(streams: socket.socket, control: socket.socket, request: str) -> None:
    # If the garbage collector freed one of the relay's socket objects, that would close a
    # descriptor whose number the runner has reused.
    gc.disable()
    os.setsid()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    wanted = [streams.fileno(), streams.fileno(), nowhere, control.fileno()]
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, len(wanted)) for descriptor in wanted]
    for number, copy in enumerate(copies):
        os.dup2(copy, number)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor >= len(wanted):
            with suppress(OSError):  # One descriptor was the listing's own, and is closed already.
                os.close(descriptor)
    runner.run(bytes.fromhex(request))


class Command(Connection):
    """The connection to a runner.

    It sends the command's stdin, and receives the runner's frames.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.control, self.runners_control = socket.socketpair()
        self.control.setblocking(False)

    def close(self) -> None:
        # The control socket closes first, so that the command is ended before it can mistake the
        # closing for the end of its input.
        self.control.close()
        super().close()
        if _running.get(self._name) is self:
            del _running[self._name]

    def is_spent(self) -> bool:
        """A command's last frames are always waited for, however slowly the host takes them."""
        return self.got_eof

    def fail(self) -> None:
        """Ends the stream normally, since a command may exit without reading all of its input.

        The host learns from the frames whether the command succeeded.
        """
        self.close()
        self.peer.write_eof()


_running: dict[str, Command] = {}


def start(stream: End, name: str, request: str) -> None:
    try:
        command = Command(name)
        ours, theirs = socket.socketpair()
        with theirs, command.runners_control:
            if not os.fork():
                try:
                    _become_runner(theirs, command.runners_control, request)
                finally:  # The runner's child also ends here, if it cannot start the command.
                    os._exit(126)
    except OSError:  # The sandbox is out of processes, most likely.
        stream.abort()
        return
    _running[name] = command
    join(stream, command)
    command.open(ours)


def send_control(name: str, line: str) -> None:
    if command := _running.get(name):
        with suppress(OSError):
            command.control.send(f"{line}\n".encode())
