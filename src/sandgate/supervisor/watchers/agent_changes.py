"""Hears from `container/changes.py` that a mirrored agent's refs or files have changed."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from sandgate.container_paths import PROGRAMS, PYTHON
from sandgate.errors import SandgateError
from sandgate.protocol import control, frames
from sandgate.supervisor import background

_FIRST_PAUSE = 1  # A short command is over by then, and has not paid for this.
_PAUSE_AFTER_FAILURE = 60


class AgentChanges:
    def __init__(self, open_command: Callable[[control.Run], socket.socket]) -> None:
        self._open_command = open_command
        self._loop = asyncio.get_running_loop()
        self.is_live = False
        self.files = False
        self.refs = asyncio.Event()

    def _note(self, words: bytes) -> None:
        self.is_live = self.files = True
        if b"refs" in words:
            self.refs.set()

    def _listen(self) -> None:
        argv = [PYTHON, "-IS", f"{PROGRAMS}/changes.py"]
        with (
            suppress(OSError, SandgateError, RuntimeError),
            self._open_command(control.Run(argv)) as sock,
        ):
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
