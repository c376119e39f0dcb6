"""Hears from `container/changes.py` that a mirrored agent's refs or files have changed."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from sandgate.container_paths import PROGRAMS, PYTHON
from sandgate.errors import SandgateError
from sandgate.protocol import control, frames
from sandgate.supervisor import background

_FIRST_PAUSE = 1  # A short command is over by then, and has not paid for this.
_PAUSE_AFTER_FAILURE = 60
_ANSWER_PATIENCE = 0.1


class AgentChanges:
    def __init__(self, open_command: Callable[[control.Run], socket.socket]) -> None:
        self._open_command = open_command
        self._loop = asyncio.get_running_loop()
        self.is_live = False
        self.files = False
        self.refs = asyncio.Event()
        self._socket: socket.socket | None = None
        self._questions: dict[bytes, asyncio.Event] = {}

    def _note(self, words: bytes) -> None:
        self.is_live = True
        for word in words.split():
            if word in self._questions:
                self._questions[word].set()
                continue
            self.files = True
            if word == b"refs":
                self.refs.set()

    async def are_all_seen(self) -> bool:
        """Whether nothing has changed since `files` was last cleared. In doubt, it says no."""
        if not self.is_live or not self._socket:
            return False
        question = os.urandom(8).hex().encode()
        answered = self._questions[question] = asyncio.Event()
        try:
            self._socket.send(question + b"\n", socket.MSG_DONTWAIT)
            await asyncio.wait_for(answered.wait(), _ANSWER_PATIENCE)
        except OSError:  # A timeout is one too.
            return False
        finally:
            del self._questions[question]
        return not self.files

    def _listen(self) -> None:
        argv = [PYTHON, "-IS", f"{PROGRAMS}/changes.py"]
        with (
            suppress(OSError, SandgateError, RuntimeError),
            self._open_command(control.Run(argv)) as sock,
        ):
            self._socket = sock
            for kind, body in frames.read(sock):
                if kind == frames.STDOUT:
                    self._loop.call_soon_threadsafe(self._note, body)

    async def keep_listening(self) -> None:
        """The agent can end it, and a large tree or an odd kernel can rule it out."""
        await asyncio.sleep(_FIRST_PAUSE)
        while True:
            await background.run(self._listen)
            self.is_live = False
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
