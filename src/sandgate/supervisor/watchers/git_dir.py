"""Checks that the host's `.git` stays hidden from a shared sandbox, and stays where it is."""

from __future__ import annotations

import asyncio
import itertools
import os

from sandgate.errors import SharingError
from sandgate.protocol.runs import Ending
from sandgate.supervisor.lifetime import TICK, Lifetime
from sandgate.supervisor.relay import Relay
from sandgate.workspace.model import CANARY, Workspace

# What some disk or other takes for `.git`.
_SPELLINGS = (
    *map("".join, itertools.product(".", "gG", "iI", "tT")),
    *("GIT~1", ".git.", ".git ", ".g\u200cit"),
)


class GitDirGuard:
    def __init__(self, ws: Workspace, relay: Relay, lifetime: Lifetime) -> None:
        self._ws = ws
        self._relay = relay
        self._lifetime = lifetime
        # Held open, so that a replacement cannot be given the same inode number.
        self._descriptor = os.open(ws.git_dir, os.O_RDONLY)

    async def check_hidden(self) -> None:
        """Look for the host's git dir from inside, under every spelling."""
        if self._ws.form != "shared":
            return
        canary = self._ws.git_dir / CANARY
        if not canary.exists():
            canary.write_text(os.urandom(16).hex())
        paths = [f"{self._ws.inside}/{spelling}/{CANARY}" for spelling in _SPELLINGS]
        if canary.read_text() in await self._relay.read(paths):
            raise SharingError("the sandbox can see the host's git dir through the shared folder")

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.lstat(self._ws.git_dir))
        except OSError:
            return False

    async def keep_watch(self) -> None:
        if self._ws.form != "shared":
            return
        while self._is_in_place():
            await asyncio.sleep(TICK)
        cause = "the sandbox clone's .git was moved or replaced, so the sandbox was stopped"
        hint = f"do not open the clone; put it back, or run `sandgate recreate{self._ws.flag}`"
        self._lifetime.end(Ending(cause, hint))
        self._relay.close("")
