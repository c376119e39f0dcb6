"""Enforces the limits on time and disk, and reports hits of the engine's own limits."""

from __future__ import annotations

import asyncio
import re
import time

from sandgate.base import logs
from sandgate.base.container_paths import AGENT_VOLUME, ENGINE_SOCKETS, HOME, TEMPORARY
from sandgate.base.errors import TIME_LIMIT_EXIT, SandgateError
from sandgate.base.units import show_duration, show_size
from sandgate.git.commands import Runner
from sandgate.sandbox.protocol.runs import Ending
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.container import out_of_memory
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.inner_engine import OnDemandEngine
from sandgate.sandbox.supervisor.lifetime import TICK, Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.workspace.model import Workspace

# For the limits on memory and on processes: the name of the kernel's counter of hits, and the files
# that hold it under cgroup v2 and v1.
_COUNTERS = {
    "oom_kill": ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"],
    "max": ["/sys/fs/cgroup/pids.events", "/sys/fs/cgroup/pids/pids.events"],
}


# Prints the size of each given folder that exists, and fails if any folder in them cannot be read.
# `du` also exits with 1 when a file vanishes meanwhile, so `find` tells the two cases apart.
_DISK_USED = r"""
for folder; do shift; [ ! -e "$folder" ] || set -- "$@" "$folder"; done
du -sxk "$@" || { [ $? = 1 ] && [ -z "$(find "$@" -xdev -type d \( ! -readable -o ! -executable \) -print -quit)" ]; }
"""
# Prints the size of the files in the container's own layer: those that have changed since the time
# that it is given. It fails if a folder of the user's cannot be read.
_LAYER_USED = r"""
set -o pipefail
find / -xdev -ignore_readdir_race -type d ! -readable ! -uid "$(id -u)" -prune -o \
  -type f -newerct "@$1" -print0 | { du -ck --files0-from=- 2>/dev/null || :; } | tail -n 1
"""


class TimeLimit:
    def __init__(self, config: ConfigReloader, lifetime: Lifetime, events: Events) -> None:
        self._config = config
        self._lifetime = lifetime
        self._events = events

    async def keep_watch(self) -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            limit = self._config.settings.limits.time
            if limit and time.monotonic() - started > limit:
                cause = f"the sandbox reached its time limit of {show_duration(limit)}"
                hint = "its work is kept; raise limits.time"
                self._events.note_limit(cause)
                self._lifetime.end(Ending(cause, hint, TIME_LIMIT_EXIT, limit="time"))


class DiskLimit:
    def __init__(
        self,
        ws: Workspace,
        config: ConfigReloader,
        runner: Runner,
        inner_engine: OnDemandEngine,
        lifetime: Lifetime,
        events: Events,
    ) -> None:
        self._folders = [
            *(each.inside for each in ws.repositories()),
            HOME,
            AGENT_VOLUME,
            *TEMPORARY,
            ENGINE_SOCKETS,
        ]
        self._config = config
        self._runner = runner
        self._inner_engine = inner_engine
        self._lifetime = lifetime
        self._events = events
        self._tolerated = 0
        self._started: int | None = None

    async def _measure(self, argv: list[str]) -> int:
        result = await asyncio.to_thread(self._runner.run, argv, limit=1 << 16)
        if result.code:
            self._events.warn("limits.disk cannot count some of the sandbox's files")
        kilobytes = re.findall(rb"^(\d{1,15})\t", result.out, re.MULTILINE)
        return 1024 * sum(map(int, kilobytes))

    async def _used(self) -> int:
        used = await self._measure(["sh", "-c", _DISK_USED, "sh", *self._folders])
        if self._started:
            used += await self._measure(["bash", "-c", _LAYER_USED, "bash", str(self._started)])
        return used + await asyncio.to_thread(self._inner_engine.disk_used)

    async def measure_start(self, started: int) -> None:
        """Measure the disk use at the start, whose time inside is `started`.

        A sandbox that is already over the limit may run, so that it can be tidied, but may not
        grow.
        """
        self._started, limit = started, self._config.settings.limits.disk
        if not limit:
            return
        used = await self._used()
        if used > limit:
            self._tolerated = used + 1024**2
            self._events.warn("the sandbox is over limits.disk, and stops if it grows")

    async def _check(self, limit: int) -> None:
        used = await self._used()
        if used > max(limit, self._tolerated):
            cause = (
                f"the sandbox uses {show_size(used)} of disk, over its limit of {show_size(limit)}"
            )
            hint = "its work is kept; delete files there, or raise limits.disk"
            self._events.note_limit(cause)
            self._lifetime.end(Ending(cause, hint, limit="disk"))

    async def keep_watch(self) -> None:
        pause = TICK
        while True:
            await asyncio.sleep(pause)
            limit = self._config.settings.limits.disk
            if limit:
                began = time.monotonic()
                with logs.ignoring(SandgateError):
                    await self._check(limit)
                pause = min(30, max(1, 10 * (time.monotonic() - began)))


class EngineLimits:
    def __init__(self, plan: StartPlan, relay: Relay) -> None:
        limits = plan.spec.limits
        self._relay = relay
        self._counts = dict.fromkeys(_COUNTERS, 0)
        self._messages = {
            "oom_kill": f"{out_of_memory(limits.memory)}; raise limits.memory",
            "max": f"the sandbox reached its limit of {limits.pids} processes; raise limits.pids",
        }

    async def _has_grown(self, counter: str) -> bool:
        try:
            text = await self._relay.read(_COUNTERS[counter])
        except (OSError, SandgateError):
            return False
        before = self._counts[counter]
        numbers = re.findall(rf"{counter} (\d{{1,18}})", text)
        self._counts[counter] = max([before, *map(int, numbers)])
        return self._counts[counter] > before

    async def newly_hit(self) -> list[str]:
        """A message for each limit that has been hit since the last call."""
        hit = await asyncio.gather(*map(self._has_grown, _COUNTERS))
        return [self._messages[name] for name, grown in zip(_COUNTERS, hit, strict=True) if grown]
