"""What the supervisor checks while a sandbox runs: sync, the mask on .git, and the polled limits."""

from __future__ import annotations

import asyncio
import itertools
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sandgate.errors import SANDBOX_FAILED_EXIT, TIME_LIMIT_EXIT, SandgateError, SharingError
from sandgate.gateway.transport.tunnel import PING, SYN
from sandgate.sandbox.agents import HOME
from sandgate.sandbox.control import Control
from sandgate.sandbox.wiring import Wiring
from sandgate.units import show_duration, show_size
from sandgate.workspace.model import CANARY
from sandgate.workspace.sync import checkout, syncing
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.shared import ref_stamps
from sandgate.workspace.sync.state import SyncState

TICK = 0.5
SILENCE = 20  # Seconds after which either end of a remote tunnel gives up.
_SPELLINGS = (
    *map("".join, itertools.product(".", "gG", "iI", "tT")),
    *("GIT~1", ".git.", ".git ", ".g\u200cit"),
)
_CGROUP = ("memory.events", "memory/memory.oom_control", "pids.events", "pids/pids.events")


class Ending(NamedTuple):
    cause: str
    hint: str = ""
    code: int = SANDBOX_FAILED_EXIT


def out_of_memory(limit: int | None) -> str:
    return f"a process ran out of memory and was killed (limit {show_size(limit or 0)})"


def cannot_sync(error: SandgateError | OSError) -> str:
    hint = error.hint if isinstance(error, SandgateError) else ""
    return f"cannot sync: {error}" + (f"; {hint}" if hint else "")


class Watch:
    def __init__(
        self,
        wiring: Wiring,
        runner: Control,
        end: Callable[[Ending], None],
        notify: Callable[[str], None],
    ) -> None:
        self.wiring, self.ws, self.runner = wiring, wiring.plan.ws, runner
        self._end, self._notify = end, notify
        self._loop = asyncio.get_running_loop()
        self.started = time.monotonic()
        self._synced: object = None
        self._syncing = asyncio.Lock()
        self._counted = {"oom_kill": 0, "max": 0}
        # Held open, so that a replacement cannot be given the same inode number.
        self._git_dir = os.open(self.ws.git_dir, os.O_RDONLY)

    async def check_mask(self) -> None:
        """Look for the host's git dir from inside, under every spelling."""
        if self.ws.form != "shared":
            return
        file = self.ws.git_dir / CANARY
        if not file.exists():
            file.write_text(os.urandom(16).hex())
        paths = [f"{self.ws.inside}/{spelling}/{CANARY}" for spelling in _SPELLINGS]
        if file.read_text() in await self.wiring.relay.read(paths):
            raise SharingError("the sandbox can see the host's git dir through the shared folder")

    def _mask_holds(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._git_dir), os.lstat(self.ws.git_dir))
        except OSError:
            return False

    def disposable(self) -> list[str]:
        if self.ws.form == "shared":
            return []
        from sandgate.workspace.sync import volume

        return volume.disposable(self.ws)

    def _begin(self, *, empty: bool) -> None:
        ws = self.ws
        with ws.lock():
            if ws.form == "mirrored":
                from sandgate.workspace.sync import volume

                volume.make_ready(ws, self.runner, empty=empty)
            state = SyncState(ws)
            state.unsynced, state.surveyed = ws.form == "mirrored", False
            state.save()

    async def begin(self, *, empty: bool) -> None:
        """Before any command: give the sandbox its files, and note that it may now change them."""
        await asyncio.to_thread(self._begin, empty=empty)

    def _stamps(self) -> object:
        """Equal for as long as there is nothing to sync."""
        own = ref_stamps(self.ws.git_dir), checkout.interrupted(self.ws)
        if self.ws.form == "shared":
            return own, ref_stamps(self.ws.agent_git)
        from sandgate.workspace.sync.mirrored import MirroredRepo

        with self.ws.lock():
            repo = MirroredRepo(self.ws, self.runner)
            # While following is paused, the user's edits may go away at any moment.
            return own, repo.report(), repo.state.paused and time.monotonic()

    def _report(self, repo: AgentRepo) -> None:
        """A command must not end in silence if its commits did not reach the clone."""
        lagging = repo.state.lagging
        if error := syncing.obstacle(repo) or (SandgateError(*lagging) if lagging else None):
            self._loop.call_soon_threadsafe(self._notify, cannot_sync(error))

    def _sync(self, *, wait: bool) -> None:
        # A look at a mirrored tree costs as much as the sync that would follow it.
        stamps = object() if wait and self.ws.form == "mirrored" else self._stamps()
        if stamps == self._synced:
            return
        with self.ws.lock(wait=wait):
            repo = syncing.sync(self.ws, self.runner)
        self._synced = None if repo.state.lagging else stamps
        if wait:
            self._report(repo)

    def _last_sync(self) -> None:
        with self.ws.lock():
            asking = self.wiring.relay.ask("endOthers")
            asyncio.run_coroutine_threadsafe(asking, self._loop).result()
            repo = syncing.open_agent_repo(self.ws, self.runner)
            if self.ws.form == "mirrored" or repo.needs_survey() or self._stamps() != self._synced:
                repo = syncing.sync(self.ws, self.runner, thorough=True)
            repo.state.unsynced, repo.state.surveyed = False, True
            repo.state.save()
        self._report(repo)

    async def sync(self, *, wait: bool = True, last: bool = False) -> None:
        async with self._syncing:
            await asyncio.to_thread(self._last_sync if last else lambda: self._sync(wait=wait))

    async def exhaustion(self) -> list[str]:
        """The engine's limits that have been hit since the last look."""
        found, config = [], self.wiring.plan.spec["HostConfig"]
        messages = {
            "oom_kill": f"{out_of_memory(config.get('Memory'))}; raise limits.memory",
            "max": f"the sandbox reached its limit of {config.get('PidsLimit')} processes; raise limits.pids",
        }
        for (name, message), files in zip(
            messages.items(), (_CGROUP[:2], _CGROUP[2:]), strict=True
        ):
            with suppress(OSError, SandgateError):
                text = await self.wiring.relay.read([f"/sys/fs/cgroup/{file}" for file in files])
                number = max(map(int, re.findall(rf"{name} (\d{{1,18}})", text)), default=0)
                if number > self._counted[name]:
                    self._counted[name] = number
                    found.append(message)
        return found

    async def keep_synced(self) -> None:
        pause = TICK
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            try:
                if self.ws.form == "mirrored" or self._stamps() != self._synced:
                    await self.sync(wait=False)
            except BlockingIOError:
                continue  # A command has the workspace, and syncs it itself.
            except (SandgateError, OSError) as error:
                self._notify(cannot_sync(error))
            # Looking at a mirrored tree costs real work, so a large one is looked at less often.
            spent = time.monotonic() - began
            pause = min(10, max(1.5, 10 * spent)) if self.ws.form == "mirrored" else TICK

    async def keep_watch(self) -> None:
        wiring, heard = self.wiring, time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            now, limit = time.monotonic(), wiring.loaded.settings.limits.time
            if self.ws.form == "shared" and not self._mask_holds():
                self._end(
                    Ending(
                        "the sandbox clone's .git was moved or replaced, so the sandbox was stopped",
                        f"do not open the clone; put it back, or run `sandgate recreate{self.ws.flag}`",
                    )
                )
                wiring.relay.close("")
            if limit and now - self.started > limit:
                cause = f"the sandbox reached its time limit of {show_duration(limit)}"
                self._end(Ending(cause, "its work is kept; raise limits.time", TIME_LIMIT_EXIT))
            if wiring.plan.endpoint.remote:
                heard = now if wiring.relay.heard else heard
                wiring.relay.heard = False
                wiring.relay.send(PING, SYN, 0, 0)
                if now - heard > SILENCE:
                    wiring.relay.close("")
            wiring.outbound.enforce()

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            with suppress(OSError):
                await self.wiring.refresh()
            if self.wiring.loaded.settings.databases.admin_url:
                await self.wiring.databases.expire()

    def _disk_used(self) -> int:
        folders = [self.ws.inside, f"{self.ws.inside}/.git", HOME, "/agent"]
        result = self.runner.run(["du", "-sxk", *folders], limit=1 << 16)
        if b"Permission denied" in result.err or result.code > 1:
            self._loop.call_soon_threadsafe(
                self._notify, "limits.disk cannot count some of the sandbox's files"
            )
        rows = result.out
        return 1024 * sum(map(int, re.findall(rb"^(\d{1,15})\t", rows, re.MULTILINE)))

    async def disk_floor(self) -> int:
        """A sandbox that starts over the limit may run, so that it can be tidied, but not grow."""
        limit = self.wiring.loaded.settings.limits.disk
        used = await asyncio.to_thread(self._disk_used) if limit else 0
        return used + 1024**2 if limit and used > limit else 0

    async def keep_within_disk(self, floor: int) -> None:
        pause = TICK
        while True:
            await asyncio.sleep(pause)
            if not (limit := self.wiring.loaded.settings.limits.disk):
                continue
            began = time.monotonic()
            with suppress(SandgateError):
                if (used := await asyncio.to_thread(self._disk_used)) > max(limit, floor):
                    cause = f"the sandbox uses {show_size(used)} of disk, over its limit of {show_size(limit)}"
                    self._end(
                        Ending(cause, "its work is kept; delete files there, or raise limits.disk")
                    )
            pause = min(30, max(1, 10 * (time.monotonic() - began)))
