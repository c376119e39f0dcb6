"""Builds or finds a project's image, and installs the tools and agents that a sandbox needs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct, structs

from sandgate.backends.base import Backend, Image
from sandgate.base import storage
from sandgate.base.errors import InstallError, SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import DEFAULT_BASE
from sandgate.images import addons
from sandgate.images.addons import Addon, Installed
from sandgate.images.project import Blueprint, blueprint_for
from sandgate.images.recipe import Recipe
from sandgate.images.toolbox import Tool, Toolbox
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.choice import ChosenTool

_PAUSE_AFTER_FAILURE = 3600


class ImageAndTools(Struct, frozen=True):
    recipe: Recipe
    image: Image
    toolbox: Toolbox
    notes: list[str]  # For the user. A start shows only those that the last start did not have.


class InstallMode(Enum):
    NORMAL = auto()
    BEST_EFFORT = auto()  # For a shell: a tool or a dev container that fails is only a warning.
    IMAGE_ONLY = auto()  # As BEST_EFFORT, and a tool that is not installed yet is left out.
    RETRY = auto()  # For `build`: even a tool that failed a moment ago is tried.
    UPDATE = auto()  # For `build --update`: as RETRY, and on the newest parent image.


class Installer:
    def __init__(
        self,
        home: Home,
        backend: Backend,
        reporter: Reporter,
        mode: InstallMode = InstallMode.NORMAL,
        next_agent: str | None = None,
    ) -> None:
        """`next_agent` will be asked for afterwards, so it is downloaded while the image builds."""
        self._home = home
        self._backend = backend
        self._reporter = reporter
        self._mode = mode
        self._next_agent = next_agent
        self._tolerates_failures = mode in (InstallMode.BEST_EFFORT, InstallMode.IMAGE_ONLY)

    def _image(self, recipe: Recipe) -> Image:
        recipe = structs.replace(recipe, next_agent=self._next_agent)
        return self._backend.ensure_image(
            self._home, recipe, self._reporter, refresh_parent=self._mode is InstallMode.UPDATE
        )

    def _prepare(self, loaded: LoadedSettings, below: str) -> tuple[Blueprint, Image]:
        user = self._backend.probe().user
        try:
            blueprint = blueprint_for(self._home, loaded, user, below)
            return blueprint, self._image(blueprint.recipe)
        except SandgateError as error:
            if not (loaded.devcontainer and self._tolerates_failures):
                raise
            self._reporter.warn(f"going on without the dev container: {error.cause}")
        return self._prepare(structs.replace(loaded, devcontainer=None), below)

    def _has_failed_lately(self, addon: Addon) -> bool:
        failures = storage.read_unless_damaged(self._home.failed_addons, dict[str, float]) or {}
        return time.time() - failures.get(addon.volume, 0) < _PAUSE_AFTER_FAILURE

    def _remember_failure(self, addon: Addon) -> None:
        failures = storage.read_unless_damaged(self._home.failed_addons, dict[str, float]) or {}
        now = time.time()
        recent = {name: at for name, at in failures.items() if now - at < _PAUSE_AFTER_FAILURE}
        storage.write(self._home.failed_addons, recent | {addon.volume: now})

    def _install(self, wanted: ChosenTool, addon: Addon, recipe: Recipe) -> Installed | None:
        """Find or install a tool. A failure stops the start only if the user named the tool."""
        found = self._backend.find_addon(self._home, addon)
        if found or self._mode is InstallMode.IMAGE_ONLY:
            return found
        title = f"{wanted} ({wanted.request.file})"
        hint = "`sandgate build` tries again, and `image.tools` chooses the tools"
        retries = wanted.is_typed or self._mode in (InstallMode.RETRY, InstallMode.UPDATE)
        if not retries and self._has_failed_lately(addon):
            self._reporter.warn(f"going on without {title}, which failed to install; {hint}")
            return None
        try:
            return self._backend.install_addon(self._home, recipe, addon, self._reporter, title)
        except InstallError as error:
            if wanted.is_typed and not self._tolerates_failures:
                raise
            self._remember_failure(addon)
            self._reporter.warn(f"going on without {title}; {hint}\n{error.cause}")
            return None

    def _check_version(self, wanted: ChosenTool, version: str) -> None:
        name, request = wanted.tool.name, wanted.request
        if request.unmet:
            self._reporter.warn(
                f"{request.file} asks for {request.unmet} of {name}; using {version}"
            )
        elif request.spans and not any(versions.parse(version) in span for span in request.spans):
            asked = " or ".join(map(str, request.spans))
            if wanted.is_typed and not self._tolerates_failures:
                raise UsageError(
                    f"image.tools has {name}@{asked}, which cannot be had",
                    f"the nearest is {name}@{version}",
                )
            self._reporter.warn(
                f"{request.file} asks for {name} {asked}; using {version}, the nearest that can be had"
            )

    def _tool(
        self, wanted: ChosenTool, loaded: LoadedSettings, recipe: Recipe, image: Image
    ) -> Tool | None:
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
        if not recipe.engine or self._mode is InstallMode.IMAGE_ONLY:
            return None
        addon = addons.docker_client(recipe.engine.tag)
        with self._optional_for_a_shell("an inner engine"):
            self._backend.ensure_engine_image(self._home, recipe, self._reporter)
            self._ensure(recipe, addon)
            return addon
        return None

    def images_for_engine(self, names: Sequence[str]) -> dict[str, str]:
        """Get the images that the inner engine is to have. Returns each image's id, by its name."""
        found = {}
        for name in names:
            if "@" in name:
                self._reporter.warn(
                    f"a copy loses its digest, so {name} is known inside only by its tag"
                )
            with self._optional_for_a_shell(name):
                found[name] = self._backend.ensure_service_image(name, None, self._reporter)
        return found

    @contextmanager
    def _optional_for_a_shell(self, what: str) -> Iterator[None]:
        try:
            yield
        except SandgateError as error:
            if not self._tolerates_failures:
                raise
            self._reporter.warn(f"going on without {what}: {error.cause}")

    def _ensure(self, recipe: Recipe, addon: Addon) -> Installed:
        home, backend = self._home, self._backend
        found = backend.find_addon(home, addon)
        return found or backend.install_addon(home, recipe, addon, self._reporter, addon.name)

    def image_and_tools(self, loaded: LoadedSettings, below: str = "") -> ImageAndTools:
        """Tools are read from the folder `below` the project's root, and from each above it."""
        blueprint, image = self._prepare(loaded, below)
        for warning in blueprint.warnings:
            self._reporter.warn(warning)
        tools, missing = [], list(blueprint.unknown_tools)
        for wanted in blueprint.tools:
            tool = self._tool(wanted, loaded, blueprint.recipe, image)
            if tool:
                tools.append(tool)
            else:
                missing.append(f"{wanted} ({wanted.request.file})")
        toolbox = Toolbox(
            tools=tools,
            mirrors=loaded.settings.image.registries,
            asked_for=[str(each) for each in blueprint.tools],
            docker_client=self._docker_client(blueprint.recipe),
            missing=missing,
            image_node=image.versions.get("node"),
        )
        notes = [*blueprint.notes, *([f"Tools: {', '.join(map(str, tools))}"] if tools else [])]
        if blueprint.unknown_tools:
            notes.append(
                f"the sandbox lacks {list_briefly(blueprint.unknown_tools, 30)}, which Sandgate cannot"
                " install; `image.apt`, `image.npm` or `setup` can add a tool"
            )
        return ImageAndTools(blueprint.recipe, image, toolbox, notes)

    def agent(self, recipe: Recipe, name: str) -> Installed:
        return self._ensure(recipe, recipe.agents[name])

    def adapters(self, recipe: Recipe) -> None:
        self._ensure(recipe, recipe.adapters)


def in_image(wanted: ChosenTool, loaded: LoadedSettings, image: Image) -> Tool | None:
    """The image's own copy of a tool, if that will do.

    A tool that the user has put in the image wins over the version that a project's file asks for.
    A dev container's does not, since that is only another of the project's files.
    """
    program, spans = wanted.tool.program, wanted.request.spans
    if program not in image.programs:
        return None
    has_own_base = loaded.settings.image.base != DEFAULT_BASE
    is_stock = image.programs[program] is not None and not (has_own_base and program == "node")
    version = image.programs[program] or image.versions.get(program)
    if not spans or (version and any(versions.parse(version) in span for span in spans)):
        return Tool(wanted, version)
    is_devcontainers = loaded.devcontainer and not has_own_base and version
    if is_stock or is_devcontainers or wanted.is_typed or wanted.request.is_feature:
        return None
    return Tool(wanted, version, is_images_choice=True)
