"""Gets a project's image and tools, and says what was found for it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, structs

from sandgate import storage
from sandgate.backends.base import Backend, Image
from sandgate.config.load import Loaded
from sandgate.config.schema import DEFAULT_BASE
from sandgate.errors import InstallError, SandgateError, UsageError
from sandgate.images import addons
from sandgate.images.addons import Addon, Installed
from sandgate.images.project import Blueprint, blueprint_for
from sandgate.images.recipe import Recipe
from sandgate.images.toolbox import Tool, Toolbox
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.choice import Wanted
from sandgate.paths import Home
from sandgate.report import Reporter

_PAUSE_AFTER_FAILURE = 3600


class Equipment(Struct, frozen=True):
    recipe: Recipe
    image: Image
    toolbox: Toolbox
    notes: list[str]  # They need saying only when they are new.


class Manner(Struct, frozen=True, kw_only=True):
    is_rescue: bool = False  # Nothing that the project asks for may keep the user out.
    installs: bool = True
    retries: bool = False  # Even what failed a moment ago.
    refreshes_parent: bool = False
    next_agent: str | None = None  # The built-in one that will be asked for afterwards.


class Outfitter:
    def __init__(self, home: Home, backend: Backend, reporter: Reporter, manner: Manner) -> None:
        self._home = home
        self._backend = backend
        self._reporter = reporter
        self._manner = manner

    def _image(self, recipe: Recipe) -> Image:
        recipe = structs.replace(recipe, next_agent=self._manner.next_agent)
        refresh = self._manner.refreshes_parent
        return self._backend.ensure_image(
            self._home, recipe, self._reporter, refresh_parent=refresh
        )

    def _prepare(self, loaded: Loaded, below: str) -> tuple[Blueprint, Image]:
        user = self._backend.probe().user
        try:
            blueprint = blueprint_for(self._home, loaded, user, below)
            return blueprint, self._image(blueprint.recipe)
        except SandgateError as error:
            if not (loaded.devcontainer and self._manner.is_rescue):
                raise
            self._reporter.warn(f"going on without the dev container: {error.cause}")
        return self._prepare(loaded._replace(devcontainer=None), below)

    def _has_failed_lately(self, addon: Addon) -> bool:
        failures = storage.read_if_sound(self._home.failed_addons, dict[str, float]) or {}
        return time.time() - failures.get(addon.volume, 0) < _PAUSE_AFTER_FAILURE

    def _remember_failure(self, addon: Addon) -> None:
        failures = storage.read_if_sound(self._home.failed_addons, dict[str, float]) or {}
        now = time.time()
        recent = {name: at for name, at in failures.items() if now - at < _PAUSE_AFTER_FAILURE}
        storage.write(self._home.failed_addons, recent | {addon.volume: now})

    def _install(self, wanted: Wanted, addon: Addon, recipe: Recipe) -> Installed | None:
        """Only a tool that the user has named may stop a start."""
        found = self._backend.find_addon(self._home, addon)
        if found or not self._manner.installs:
            return found
        title = f"{wanted} ({wanted.wish.file})"
        way_out = "`sandgate build` tries again, and `image.tools` chooses the tools"
        if not (wanted.is_typed or self._manner.retries) and self._has_failed_lately(addon):
            self._reporter.warn(f"going on without {title}, which failed to install; {way_out}")
            return None
        try:
            return self._backend.install_addon(self._home, recipe, addon, self._reporter, title)
        except InstallError as error:
            if wanted.is_typed and not self._manner.is_rescue:
                raise
            self._remember_failure(addon)
            self._reporter.warn(f"going on without {title}; {way_out}\n{error.cause}")
            return None

    def _check_version(self, wanted: Wanted, version: str) -> None:
        name, wish = wanted.tool.name, wanted.wish
        if wish.unmet:
            self._reporter.warn(f"{wish.file} asks for {wish.unmet} of {name}; using {version}")
        elif wish.spans and not any(versions.parse(version) in span for span in wish.spans):
            asked = " or ".join(map(str, wish.spans))
            if wanted.is_typed and not self._manner.is_rescue:
                raise UsageError(
                    f"image.tools has {name}@{asked}, which cannot be had",
                    f"the nearest is {name}@{version}",
                )
            self._reporter.warn(
                f"{wish.file} asks for {name} {asked}; using {version}, the nearest that can be had"
            )

    def _tool(self, wanted: Wanted, loaded: Loaded, recipe: Recipe, image: Image) -> Tool | None:
        for program, package in wanted.tool.from_debian.items():
            if program not in image.programs:
                self._reporter.warn(
                    f"{wanted.tool.name} needs `{program}`, and Debian's {package} could not be"
                    " installed; add it to your image, or try again with `sandgate build --update`"
                )
        own = in_image(wanted, loaded, image)
        addon = addons.of_tool(wanted, recipe.installer.tag)
        if own or not addon:
            return own
        installed = self._install(wanted, addon, recipe)
        if not installed:
            return None
        self._check_version(wanted, installed.version)
        return Tool(wanted, installed.version, addon, installed)

    def _docker_client(self, recipe: Recipe) -> Addon | None:
        if not recipe.engine or not self._manner.installs:
            return None
        addon = addons.docker_client(recipe.engine.tag)
        with self._unless_rescue("an inner engine"):
            self._backend.ensure_engine_image(self._home, recipe, self._reporter)
            self._ensure(recipe, addon)
            return addon
        return None

    def images_for_engine(self, names: Sequence[str]) -> dict[str, str]:
        """The id of each."""
        found = {}
        for name in names:
            if "@" in name:
                self._reporter.warn(
                    f"a copy loses its digest, so {name} is known inside only by its tag"
                )
            with self._unless_rescue(name):
                found[name] = self._backend.ensure_service_image(name, None, self._reporter)
        return found

    @contextmanager
    def _unless_rescue(self, what: str) -> Iterator[None]:
        try:
            yield
        except SandgateError as error:
            if not self._manner.is_rescue:
                raise
            self._reporter.warn(f"going on without {what}: {error.cause}")

    def _ensure(self, recipe: Recipe, addon: Addon) -> Installed:
        home, backend = self._home, self._backend
        found = backend.find_addon(home, addon)
        return found or backend.install_addon(home, recipe, addon, self._reporter, addon.name)

    def equip(self, loaded: Loaded, below: str = "") -> Equipment:
        """Tools are read from the folder `below` the project's root, and from each above it."""
        blueprint, image = self._prepare(loaded, below)
        for warning in blueprint.warnings:
            self._reporter.warn(warning)
        tools = (self._tool(each, loaded, blueprint.recipe, image) for each in blueprint.tools)
        asked_for = [str(each) for each in blueprint.tools]
        mirrors, client = loaded.settings.image.registries, self._docker_client(blueprint.recipe)
        toolbox = Toolbox([*filter(None, tools)], mirrors, asked_for, client)
        found = [f"Tools: {', '.join(map(str, toolbox.tools))}"] if toolbox.tools else []
        return Equipment(blueprint.recipe, image, toolbox, [*blueprint.notes, *found])

    def agent(self, recipe: Recipe, name: str) -> Installed:
        return self._ensure(recipe, recipe.agents[name])


def in_image(wanted: Wanted, loaded: Loaded, image: Image) -> Tool | None:
    """The image's own, if that will do. What the user has put there wins over a project's file."""
    program, spans = wanted.tool.program, wanted.wish.spans
    if program not in image.programs:
        return None
    version = image.programs[program]
    has_own_base = loaded.settings.image.base != DEFAULT_BASE
    if version is None or (has_own_base and program == "node" and not wanted.is_typed):
        if spans and (wanted.is_typed or wanted.wish.is_feature):
            return None
        return Tool(wanted, version, is_users_own=not loaded.devcontainer)
    fits = not spans or any(versions.parse(version) in span for span in spans)
    return Tool(wanted, version) if fits else None
