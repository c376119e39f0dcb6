"""The inner engine: started at its first use, given its images, and removed with the sandbox."""

from __future__ import annotations

import asyncio
import re
import time
from concurrent.futures import Future

from sandgate.backends import base
from sandgate.base import background, logs, storage
from sandgate.base.container_paths import ENGINE_DATA, ENGINE_SOCKETS
from sandgate.base.errors import EngineRefusal, SandboxError, SandgateError
from sandgate.gateway.transport.outbound import Refusal
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events
from sandgate.services.inner_engine import ALTERNATIVE

PATH = "_engine"  # The URL path that the broker serves this at. No key's name can start with "_".
_TIMEOUT = 600
_DOCKER = f"docker --config /nonexistent --host unix://{ENGINE_SOCKETS}/daemon.sock"
# `_HAS_IMAGE` and `_LOAD_IMAGE` take an image's name as $1, and its id on the outer engine as $2.
# The inner engine may give the image another id, so the file `_ID_FILE` records that one.
_ID_FILE = f'"{ENGINE_DATA}/copied-$(id -u)-$2"'
_HAS_IMAGE = f'test -s {_ID_FILE} && {_DOCKER} image inspect -f {{{{.Id}}}} "$1" | cmp - {_ID_FILE}'
_LOAD_IMAGE = f"""
loaded=$({_DOCKER} load --quiet) && {_DOCKER} tag "${{loaded##* }}" "$1" &&
  {_DOCKER} image inspect -f {{{{.Id}}}} "$1" >{_ID_FILE}
"""
_DISK_USED = f"""
nsenter --target "$(cat /dev/shm/engine.pid)" --user --preserve-credentials du -sxk {ENGINE_DATA} 2>/dev/null
"""


class OnDemandEngine:
    def __init__(self, plan: StartPlan, starting: Future[base.Instance], events: Events) -> None:
        self._plan = plan
        self._starting = starting
        self._events = events
        self._engine: base.InnerEngine | None = None
        self._is_ending = False
        self._one_at_a_time = asyncio.Lock()

    def _launch(self) -> base.InnerEngine:
        assert self._plan.engine
        if self._engine:  # The earlier inner engine has died, and its containers with it.
            self._clear_up(self._engine)
        self._plan.ws.paths.engine_running.touch()
        cannot = "this engine cannot run another beside the sandbox"
        try:
            engine = self._engine = self._starting.result().start_engine(self._plan.engine)
        except EngineRefusal as error:
            raise SandboxError(f"{cannot}: {error.cause}", ALTERNATIVE) from None
        deadline = time.monotonic() + _TIMEOUT
        while not engine.last_output().endswith("ready"):
            if engine.has_stopped(0.02) or time.monotonic() > deadline:
                said = engine.last_output() or "it did not answer"
                raise SandboxError(f"{cannot}: {said}", ALTERNATIVE)
        return engine

    def _copy_images(self, engine: base.InnerEngine) -> None:
        """Copy the planned images in.

        They go by id, since a name with no tag would bring every tag.
        """
        for name, outer_id in self._plan.engine_images.items():
            arguments = ["sh", name.partition("@")[0], outer_id]
            try:
                if engine.run(["sh", "-c", _HAS_IMAGE, *arguments]).code:
                    result = engine.copy_in(outer_id, ["sh", "-c", _LOAD_IMAGE, *arguments])
                    if result.code:
                        raise SandboxError(result.message[-300:])
            except SandgateError as error:
                self._events.warn_from_thread(f"{name} could not be copied in: {error.cause}")

    @property
    def _is_up(self) -> bool:
        engine = self._engine
        return bool(engine and not engine.has_stopped(0) and engine.last_output().endswith("ready"))

    def _start(self) -> None:
        self._copy_images(self._engine if self._engine and self._is_up else self._launch())

    async def serve(self, _: str) -> None:
        """Start the inner engine at the sandbox's request.

        The request cannot affect how it starts.
        """
        async with self._one_at_a_time:
            if not self._plan.engine or self._is_ending:
                raise Refusal(404, "this sandbox has no engine")
            try:
                await background.run(self._start)
            except SandgateError as error:
                self._events.warn(error.summary)
                raise Refusal(
                    502, "the engine did not start; Sandgate has told the user why"
                ) from None

    async def test_once(self) -> None:
        """Try the inner engine at the start, unless it has worked on this outer engine before.

        An outer engine that cannot run it then fails the start, and not the agent's work later.
        """
        plan, home = self._plan, self._plan.ws.home
        if not plan.engine or plan.purpose.tolerates_failures:
            return
        combination = f"{plan.engine.image} on {plan.backend.probe().version}"
        url = plan.backend.endpoint.url
        proven = storage.read_unless_damaged(home.proven_engines, dict[str, str]) or {}
        if proven.get(url) != combination:
            await background.run(self._launch)
            storage.write(home.proven_engines, proven | {url: combination})

    def disk_used(self) -> int:
        """The bytes that the inner engine's images and volumes use, or 0 if it is not running."""
        with logs.ignoring(SandgateError):
            if self._engine and self._is_up:
                found = re.match(rb"\d{1,15}", self._engine.run(["sh", "-c", _DISK_USED]).err)
                if found:
                    return 1024 * int(found[0])
                self._events.warn_from_thread("limits.disk cannot count the containers' files")
        return 0

    def _clear_up(self, engine: base.InnerEngine) -> None:
        engine.destroy()
        self._plan.chown_volumes(only_own=True)
        self._plan.ws.paths.engine_running.unlink(missing_ok=True)

    async def stop(self) -> None:
        """Remove the inner engine, and give the files of its containers to the sandbox's user.

        This comes before the last sync, which must be able to read all that those containers wrote.
        """
        self._is_ending = True
        if self._engine:
            with logs.ignoring(SandgateError):  # The next start tries again.
                await asyncio.to_thread(self._clear_up, self._engine)
