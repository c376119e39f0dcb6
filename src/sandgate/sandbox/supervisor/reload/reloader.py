"""Notices that the settings, rules or keys have changed, and has each step apply them."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping, Sequence

from msgspec import structs

from sandgate.agents import models
from sandgate.agents.base import Agent
from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config import load
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.policy import rules
from sandgate.sandbox.protocol.events import Event, RunFinished, SettingsApplied
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import TICK
from sandgate.sandbox.supervisor.reload.steps import Config, ReloadStep
from sandgate.workspace import stamps
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import of_ordinary

_FIXED_AT_START = ("mounts", "runtime", "image", "services", "containers", "profile", "copy")
_FIXED_LIMITS = ("memory", "cpus", "pids")


def _needing_restart(then: Settings, now: Settings) -> list[str]:
    changed = [name for name in _FIXED_AT_START if getattr(now, name) != getattr(then, name)]
    changed += ["with"] if now.with_ != then.with_ else []
    if any(getattr(now.limits, name) != getattr(then.limits, name) for name in _FIXED_LIMITS):
        changed.append("limits")
    return changed


def _narrowed(then: Settings, now: Settings) -> list[str]:
    """The settings that are fixed at the start, and that have since been changed to allow less."""
    found = ["mounts"] if set(then.mounts) - set(now.mounts) else []
    found += ["containers"] if then.containers.enabled and not now.containers.enabled else []
    found += ["with"] if set(now.with_) != set(then.with_) else []
    found += ["runtime"] if now.runtime and now.runtime != then.runtime else []
    for name in _FIXED_LIMITS:
        before, after = getattr(then.limits, name), getattr(now.limits, name)
        if after and after < (before or math.inf):
            found.append(f"limits.{name}")
    return found


class ConfigReloader:
    def __init__(self, plan: StartPlan, steps: Sequence[ReloadStep], events: Events) -> None:
        self._plan = plan
        self._steps = steps
        self._events = events
        self._loaded = plan.loaded
        # Why the latest settings, rules or keys on disk are not in force.
        self.problem: SandgateError | None = None
        self._chosen = ("", "")  # The `--provider` and `--model` of the latest run.
        self.model_key: Key | None = None  # The key through which the agent reaches its model.

        ws = plan.ws
        self._files = [
            *(f for each in ws.repositories() for f in load.watched_files(ws.home, each.original)),
            ws.home.keys,
            ws.home.network_exceptions,
            ws.paths.network_exceptions,
            ws.paths.record,
        ]
        self._stamps: list[object] | None = None
        self._changing = asyncio.Lock()

    @property
    def settings(self) -> Settings:
        return self._loaded.settings

    def settings_of(self, ws: Workspace) -> Settings:
        """The settings of one of the sandbox's repositories, for what is its own, such as `hide`."""
        return self._loaded.members[str(ws.original)] if ws.lead else self.settings

    @property
    def warnings(self) -> list[str]:
        ws, found = self._plan.ws, list(self._loaded.warnings)
        changed = _needing_restart(self._plan.loaded.settings, self.settings)
        if changed:
            stop = f"sandgate stop{ws.flag}"
            found.append(f"the change to {', '.join(changed)} applies after `{stop}`")
        return found

    @property
    def awaiting_restart(self) -> list[str]:
        stop = f"sandgate stop{self._plan.ws.flag}"
        then, now = self._plan.loaded.settings, self.settings
        narrowed = _narrowed(then, now)
        if then.ceilings != now.ceilings:  # A policy can only have narrowed them.
            narrowed += _needing_restart(then, now)
        return [f"the change to {name} applies only after `{stop}`" for name in narrowed]

    def _read_settings(self) -> None:
        """Load the settings, or keep the last good ones if the files are broken.

        A broken settings file must not hold up a `deny` or the revocation of a key.
        """
        ws = self._plan.ws
        try:
            loaded = of_ordinary(ws)
            keys.all_keys(ws.home, loaded.settings)
        except SandgateError as error:
            self.problem = error
        else:
            self._loaded = loaded

    def _config(self, key_values: Mapping[str, str]) -> Config:
        plan, ws = self._plan, self._plan.ws
        agent, sources = plan.agent or Agent(), [*plan.image.sources, *plan.toolbox.sources]
        settings = models.overridden(self.settings, *self._chosen)
        loaded, named = (
            structs.replace(self._loaded, settings=settings),
            keys.of_workspace(ws, settings),
        )
        self.model_key = models.choose_if_possible(agent, named, settings).key
        network = rules.gather(ws, loaded, models.own_hosts(agent, named, settings), sources)
        return Config(loaded, network, named, key_values)

    async def _apply(self, key_values: Mapping[str, str]) -> None:
        try:
            config = self._config(key_values)
        except SandgateError as error:
            self.problem = self.problem or error
            return
        for step in self._steps:
            try:
                await step.apply(config)
            except SandgateError as error:
                self.problem = self.problem or error

    def _current_stamps(self) -> list[object]:
        named = (self._plan.ws.original / name for name in self.settings.env_file)
        return [stamps.of_file(file) for file in (*self._files, *named)]

    async def apply_at_start(self) -> None:
        """Apply the settings for the first time.

        They are read again, since the user may have changed them while an image was being built.
        """
        async with self._changing:
            self._stamps = self._current_stamps()
            if not self._plan.ws.scratch:
                self._read_settings()
            await self._apply(self._plan.key_values)
        if self.problem:
            raise self.problem

    async def reload(self, key_values: Mapping[str, str] | None = None) -> None:
        """Apply what is on disk, if a file has changed or `key_values` is given."""
        async with self._changing:
            current = self._current_stamps()
            if self._stamps is None or (current == self._stamps and key_values is None):
                return
            self._stamps, self.problem = current, None
            if not self._plan.ws.scratch:
                self._read_settings()
            try:
                await self._apply(key_values or {})
            except OSError:
                self._stamps = []  # This matches no file's stamp, so the next call tries again.
                raise
            problem = self.problem.cause if self.problem else None
            self._events.publish(SettingsApplied(problem))
            if problem:
                self._events.warn(f"a change is not in force: {problem}")

    async def choose_model(self, provider: str, model: str) -> None:
        is_new, self._chosen = self._chosen != (provider, model), (provider, model)
        await self.reload({} if is_new else None)

    def on_event(self, event: Event) -> None:
        """A run's choice ends with the run. The next look at the settings applies that."""
        if isinstance(event, RunFinished) and any(self._chosen):
            self._chosen, self._stamps = ("", ""), []

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            with logs.ignoring(OSError):
                await self.reload()
