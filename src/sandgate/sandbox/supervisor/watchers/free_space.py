"""Stops a sandbox before it fills the host's disk, or the engine's."""

from __future__ import annotations

import asyncio
import re
import shutil

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.container_paths import WORKSPACES
from sandgate.base.errors import SandgateError
from sandgate.base.units import show_size
from sandgate.gateway.transport.link import together
from sandgate.git.commands import Runner
from sandgate.sandbox.protocol.runs import Ending
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import TICK, Lifetime
from sandgate.workspace import disk_space
from sandgate.workspace.model import Workspace

# The fastest writing that is assumed, in bytes a second. Each check comes before writing at this
# rate could bring a disk down to its floor.
_FASTEST_WRITING = 2 * 1024**3
_PAUSE_RANGE = (0.1, 30.0)


class Disk(Struct, frozen=True):
    total: int
    free: int


def floor_for(disk: Disk) -> int:
    """The free space below which the sandbox is stopped.

    On a disk that is nearly full at the start, the floor is half of what is free, so that the
    sandbox can still run and the user can tidy it.
    """
    return min(disk_space.reserve(disk.total), disk.free // 2)


class FreeSpace:
    def __init__(self, ws: Workspace, runner: Runner, lifetime: Lifetime, events: Events) -> None:
        self._ws, self._runner, self._lifetime, self._events = ws, runner, lifetime, events
        self._floors: dict[str, int] = {}

    def _on_host(self) -> dict[str, Disk]:
        """The host's disks that a sandbox can fill.

        The disk of Sandgate's state stands in for that of the user's home, where a desktop engine
        keeps its volumes in one file.
        """
        folders = {"the clone's disk": self._ws.clone, "the host's disk": self._ws.paths.folder}
        usage = {name: shutil.disk_usage(path) for name, path in folders.items() if path.exists()}
        return {name: Disk(each.total, each.free) for name, each in usage.items()}

    def _on_engine(self) -> dict[str, Disk]:
        with logs.ignoring(SandgateError, OSError):
            said = self._runner.run(["stat", "-f", "-c", "%S %b %a", WORKSPACES], limit=1024).out
            if found := re.fullmatch(rb"(\d{1,9}) (\d{1,15}) (\d{1,15})\n", said):
                block, total, free = map(int, found.groups())
                return {"the engine's disk": Disk(block * total, block * free)}
        return {}

    def _check(self, disks: dict[str, Disk]) -> float:
        """End the sandbox if a disk is below its floor.

        Returns the seconds until the next check.
        """
        pause = _PAUSE_RANGE[1]
        for name, disk in disks.items():
            floor = self._floors.setdefault(name, floor_for(disk))
            if disk.free < floor:
                cause = (
                    f"the sandbox was stopped, since {name} has only {show_size(disk.free)} free"
                )
                self._events.note_limit(cause)
                self._lifetime.end(
                    Ending(cause, "its work is kept; free some space, there or inside")
                )
            pause = min(pause, (disk.free - floor) / _FASTEST_WRITING)
        return max(_PAUSE_RANGE[0], pause)

    async def _watch_engine(self) -> None:
        await asyncio.sleep(TICK)  # A short command ends first, and is spared the cost.
        while True:
            await asyncio.sleep(max(TICK, self._check(await asyncio.to_thread(self._on_engine))))

    async def _watch_host(self) -> None:
        while True:
            await asyncio.sleep(self._check(self._on_host()))

    async def keep_watch(self) -> None:
        await together(self._watch_host(), self._watch_engine())
