"""Has the sandbox restore and save what `sudo` changed. `container/commands/system` does the work."""

from __future__ import annotations

import asyncio
import re

from sandgate.base import logs
from sandgate.base.container_paths import ADDED_PACKAGES_FILE, PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.relay import Relay

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]{1,80}")
_TIMEOUT = 300
_MAX_PROBLEM = 500


class SavedSystem:
    def __init__(self, relay: Relay, commands: Commands, events: Events) -> None:
        self._relay = relay
        self._commands = commands
        self._events = events
        self.needs_restoring = False

    def _run(self, step: str) -> list[str]:
        """Returns what the user should know. No failure here may keep the user out."""
        argv = [PYTHON, "-IS", f"{PROGRAMS}/system", step]
        try:
            # With the user's variables, since packages may have to be downloaded again.
            with self._commands.open(control.Run(argv, as_user=step == "restore")) as sock:
                sock.settimeout(_TIMEOUT)
                result = frames.collect(sock, step, b"", None, 1 << 16)
        except SandgateError as error:
            return [f"cannot {step} the changes to the sandbox's system: {error.cause}"]
        if result.code:
            return [f"cannot {step} the changes to the sandbox's system: {result.message[-200:]}"]
        return [
            line[:_MAX_PROBLEM] for line in result.out.decode(errors="replace").splitlines()[:5]
        ]

    def restore(self, reporter: Reporter) -> None:
        with reporter.progress("Putting back what was installed with sudo"):
            problems = self._run("restore")
        self.needs_restoring = False
        for problem in problems:
            reporter.warn(problem)

    async def save(self) -> None:
        with logs.ignoring(OSError, SandgateError):
            state = await self._relay.ask(messages.CheckSystem(), messages.SystemState)
            for problem in (
                await asyncio.to_thread(self._run, "save") if state.may_have_changed else ()
            ):
                self._events.warn(problem)

    async def added_packages(self) -> list[str]:
        """The Debian packages that were installed in this workspace, and that the image lacks."""
        with logs.ignoring(OSError, SandgateError):
            words = (await self._relay.read([ADDED_PACKAGES_FILE])).split()
            return list(filter(_PACKAGE.fullmatch, words))
        return []
