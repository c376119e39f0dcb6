"""Hears from `container/commands/changes.py` that the agent's refs or files have changed."""

from __future__ import annotations

import asyncio
import functools
import os
import socket
from collections.abc import Callable, Mapping, Sequence

from sandgate.base import background, logs
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.sandbox.protocol import control, frames

# Seconds before watching begins. A short command is over by then, and is spared the cost.
FIRST_PAUSE = 1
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
        """Ask the watching program inside a question. Returns None if no answer comes.

        By the time of the answer, the program has reported every earlier change.
        """
        if not self.is_live or not self._socket:
            return None
        question_id = os.urandom(8).hex().encode()
        answered = self._questions[question_id] = asyncio.Future[bytes]()
        try:
            self._socket.send(b"%s %s\n" % (question_id, question.encode()), socket.MSG_DONTWAIT)
            return await asyncio.wait_for(answered, timeout)
        except OSError:  # This includes TimeoutError.
            return None
        finally:
            del self._questions[question_id]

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
        """Run the watching program inside, and start it again some time after it ends.

        The agent can kill the program, and a large tree or an unusual kernel can make it fail. The
        sync loop polls in the meantime.
        """
        await asyncio.sleep(FIRST_PAUSE)
        while True:
            request = control.Run([PYTHON, "-ES", f"{PROGRAMS}/changes.py", *shown()], dict(env))
            await background.run(functools.partial(self._listen, request))
            self.is_live = False
            self._on_change()
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
