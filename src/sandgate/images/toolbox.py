"""The tools that a sandbox has, and all that they add to it. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from sandgate.agents.base import Contribution
from sandgate.base.text import list_briefly
from sandgate.config.schema import Registries
from sandgate.images.addons import DOCKER_CLIENT, DOCKER_PLUGINS, Addon, Installed
from sandgate.images.toolchains.choice import ChosenTool
from sandgate.images.toolchains.node import header_links
from sandgate.services import inner_engine


class Tool(Struct, frozen=True):
    wanted: ChosenTool
    version: str | None  # None if the version is not known.
    addon: Addon | None = None  # None if the tool is in the image.
    installed: Installed | None = None
    is_images_choice: bool = False  # The image has the tool, in a version that was not asked for.

    @property
    def title(self) -> str:
        return f"{self.wanted.tool.name} {self.version or ''}".strip()

    def __str__(self) -> str:
        return (
            f"{self.title} ({'the image' if self.is_images_choice else self.wanted.request.file})"
        )


class Toolbox(Struct, frozen=True):
    tools: Sequence[Tool] = ()
    mirrors: Registries = Registries()
    asked_for: Sequence[str] = ()  # Every tool that was wanted, even if it was not installed.
    docker_client: Addon | None = None
    missing: Sequence[str] = ()  # The tools that the project names, and the sandbox lacks.
    image_node: str | None = None  # The version of the image's own Node.

    @property
    def addons(self) -> list[Addon]:
        return [*filter(None, [*(tool.addon for tool in self.tools), self.docker_client])]

    @property
    def sources(self) -> list[str]:
        found = [self.mirrors.npm, self.mirrors.python]
        for tool in self.tools:
            found += tool.wanted.tool.sources(self.mirrors)
            found += tool.installed.sources if tool.installed and not self.mirrors.npm else ()
        return [url for url in found if url]

    @property
    def contribution(self) -> Contribution:
        parts = [Contribution(path=[f"{addon.folder}/commands" for addon in self.addons])]
        if self.docker_client:
            plugins = {
                f".docker/cli-plugins/{name}": f"{DOCKER_CLIENT}/commands/{name}"
                for name in DOCKER_PLUGINS
            }
            parts.append(Contribution(variables=dict(inner_engine.VARIABLES), seed_links=plugins))
        if self.image_node:
            parts.append(Contribution(seed_links=header_links(self.image_node, is_addon=False)))
        for tool in self.tools:
            if tool.addon and tool.addon.name == "node" and tool.version:
                parts.append(Contribution(seed_links=header_links(tool.version, is_addon=True)))
            toolchain = tool.wanted.tool
            parts.append(toolchain.contribute(self.mirrors))
            parts.append(Contribution(variables=dict(toolchain.variables)))
            if tool.addon:
                parts.append(Contribution(variables=dict(toolchain.addon_variables)))
        return Contribution.joined(parts)

    @property
    def instructions(self) -> list[str]:
        lines = []
        if self.tools:
            titles = ", ".join(tool.title for tool in self.tools)
            lines.append(f"These tools are on PATH, and set up for the proxy: {titles}.")
        if self.missing:
            lines.append(
                f"The project names these tools, which are missing: {list_briefly(self.missing, 30)}."
                " If you need one, try apt, npm or pip, and otherwise tell the user."
            )
        return [*lines, *filter(None, (tool.wanted.tool.advice for tool in self.tools))]
