"""Works out a project's image recipe and tools from its settings and files, without an engine."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base.paths import Home
from sandgate.config import trust
from sandgate.config.devcontainer import file as devcontainer_file
from sandgate.config.globs import Globs
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import DEFAULT_BASE
from sandgate.images import devcontainer
from sandgate.images.layer import Layer
from sandgate.images.recipe import Recipe, recipe_for
from sandgate.images.toolchains.choice import ChosenTool, choose
from sandgate.workspace.original import Original


class Blueprint(Struct, frozen=True):
    recipe: Recipe
    tools: list[ChosenTool]
    notes: list[str]
    warnings: list[str]
    unknown_tools: list[str]


class _Parent(Struct, frozen=True):
    """The image or build that a dev container offers as the base, with messages for the user."""

    image: str | Layer | None = None
    notes: list[str] = []
    warnings: list[str] = []


def _of_devcontainer(home: Home, loaded: LoadedSettings) -> _Parent:
    found, project, settings = loaded.devcontainer, loaded.project, loaded.settings
    if not project:
        return _Parent()
    if not found:
        path = devcontainer_file.locate(project, settings.image.devcontainer)
        hint = "`sandgate trust` shows what it would give, and approves it"
        # A dev container that is not trusted is warned of elsewhere.
        if not path or loaded.has_untrusted_devcontainer:
            return _Parent()
        return _Parent(notes=[f"{path.relative_to(project)} is not used; {hint}"])
    name = found.path.relative_to(project)
    notes = [f"{name}: {line}" for line in found.left_out]
    if settings.image.base != DEFAULT_BASE and (found.image or found.build):
        return _Parent(notes=[*notes, f"{name}: its image is left out, since image.base is set"])
    if not found.build:
        return _Parent(found.image, notes)
    layer = devcontainer.layer_for(found.build, Original(project), Globs(settings.hide))
    record = trust.read(home, project)
    if record and record.devcontainer_build == layer.fingerprint:
        return _Parent(layer, notes)
    warning = (
        f"the files that {name} builds from have changed since you trusted it, so its image is"
        " not used; review them with `sandgate trust`"
    )
    return _Parent(None, notes, [warning])


def blueprint_for(
    home: Home, loaded: LoadedSettings, user: tuple[int, int], below: str = ""
) -> Blueprint:
    choice, parent = choose(loaded, below), _of_devcontainer(home, loaded)
    toolchains = [wanted.tool for wanted in choice.tools]
    recipe = recipe_for(home, loaded.settings, user, toolchains, parent.image)
    return Blueprint(
        recipe, choice.tools, parent.notes, [*choice.problems, *parent.warnings], choice.unknown
    )
