"""Hears from `container/commands/changes.py` that the agent's refs or files have changed."""

from __future__ import annotations

import asyncio
import functools
import os
import socket
from collections.abc import Callable, Mapping, Sequence

from sandgate.base import logs
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.supervisor import background

FIRST_PAUSE = 1  # A short command is over by then, and has not paid for watching.
_PAUSE_AFTER_FAILURE = 60
_LONGEST_LINE = 16 * 1024**2


class AgentChanges:
    def __init__(
        self, open_command: Callable[[control.Run], socket.socket], on_change: Callable[[], None]
    ) -> None:
        self._open_command = open_command
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self.is_live = False
        self._socket: socket.socket | None = None
        self._questions: dict[bytes, asyncio.Future[bytes]] = {}

    def _hear(self, line: bytes) -> None:
        self.is_live = True
        word, _, answer = line.partition(b" ")
        if word == b"changed":
            self._on_change()
        elif word in self._questions and not self._questions[word].done():
            self._questions[word].set_result(answer)

    async def ask(self, question: str, timeout: float) -> bytes | None:
        """By the time of the answer, every earlier change has been heard of. None if none comes."""
        if not self.is_live or not self._socket:
            return None
        word = os.urandom(8).hex().encode()
        answered = self._questions[word] = asyncio.Future[bytes]()
        try:
            self._socket.send(b"%s %s\n" % (word, question.encode()), socket.MSG_DONTWAIT)
            return await asyncio.wait_for(answered, timeout)
        except OSError:  # A timeout is one too.
            return None
        finally:
            del self._questions[word]

    def _listen(self, request: control.Run) -> None:
        pending = b""
        with (
            logs.ignoring(OSError, SandgateError, RuntimeError),
            self._open_command(request) as sock,
        ):
            self._socket = sock
            for kind, body in frames.read(sock):
                if kind == frames.STDOUT:
                    *lines, pending = (pending + body).split(b"\n")
                    for line in lines:
                        self._loop.call_soon_threadsafe(self._hear, line)
                if len(pending) > _LONGEST_LINE:
                    return

    async def keep_listening(
        self, env: Mapping[str, str], shown: Callable[[], Sequence[str]]
    ) -> None:
        """The agent can end it, and a large tree or an odd kernel can rule it out."""
        await asyncio.sleep(FIRST_PAUSE)
        while True:
            request = control.Run([PYTHON, "-ES", f"{PROGRAMS}/changes.py", *shown()], dict(env))
            await background.run(functools.partial(self._listen, request))
            self.is_live = False
            self._on_change()
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
