"""`build`: builds the image, with its agents and tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

from msgspec import Struct

from sandgate.agents import registry
from sandgate.backends.base import Backend, Image
from sandgate.backends.registry import backend_for
from sandgate.base.paths import Home
from sandgate.images import addons
from sandgate.images.addons import Installed
from sandgate.images.project import Blueprint, blueprint_for
from sandgate.images.recipe import next_generation
from sandgate.operations.context import Context
from sandgate.sandbox.place import Place
from sandgate.sandbox.start.installing import Installer, InstallMode
from sandgate.workspace.untrusted import remove_tree


class Built(Struct):
    tag: str
    versions: dict[str, str | None]  # By the name of each package and tool.
    notes: list[str]
    previous: dict[str, str | None] | None = None  # The versions before an update.


def _versions(
    image: Image, agents: Iterable[Installed | None], tools: Mapping[str, str | None]
) -> dict[str, str | None]:
    of_agents = {
        name: number for found in agents if found for name, number in found.versions.items()
    }
    return {**of_agents, **image.versions, **tools}


def _installed_versions(
    home: Home, backend: Backend, blueprint: Blueprint
) -> dict[str, str | None] | None:
    """The versions that are installed now."""
    recipe = blueprint.recipe
    image = backend.find_image(recipe)
    tools = {}
    for addon in filter(
        None, (addons.of_tool(each, recipe.installer.tag) for each in blueprint.tools)
    ):
        found = backend.find_addon(home, addon)
        if found:
            tools[addon.name] = found.version
    agents = (backend.find_addon(home, addon) for addon in recipe.agents.values())
    return _versions(image, agents, tools) if image else None


def build(
    context: Context,
    workspace: str | None,
    agents: Sequence[str],
    *,
    update: bool,
    here: bool | None,
) -> Built:
    """Build the image, and install the named agents, or all built-in ones if none is named.

    `update` installs everything afresh.
    """
    home, loaded, ws = context.home, context.settings(), context.optional_workspace(workspace)
    backend, settings = backend_for(home, ws, loaded.settings), loaded.settings
    named = [registry.get(settings, name).name for name in agents] or registry.BUILT_IN
    roots = [root for root in (ws.clone if ws else None, loaded.project) if root]
    folder = Place.under(roots, context.folder, here).folder(settings.start_in)
    mode = InstallMode.UPDATE if update else InstallMode.RETRY
    installer = Installer(home, backend, context.reporter, mode)
    previous = None
    if update:
        previous = _installed_versions(
            home, backend, blueprint_for(home, loaded, backend.probe().user, folder)
        )
    with next_generation(home) if update else nullcontext():
        made = installer.image_and_tools(loaded, folder)
        wanted = [name for name in named if name not in settings.agents]
        if not agents and not backend.probe().installs:
            wanted = [name for name in wanted if backend.find_addon(home, made.recipe.agents[name])]
        installed = [installer.agent(made.recipe, name) for name in wanted]
        given = [*made.toolbox.addons, *(made.recipe.agents[name] for name in wanted)]
        tag = backend.publish_image(home, made.image, given, context.reporter, afresh=True)
    if update and loaded.project:
        remove_tree(home.downloads_of(loaded.project))
    tools = {tool.wanted.tool.name: tool.version for tool in made.toolbox.tools}
    return Built(tag, _versions(made.image, installed, tools), made.notes, previous)
