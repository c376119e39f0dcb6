"""Add-ons: agents and tools that are each installed in a volume that sandboxes can only read.

An add-on is not part of any image. So one copy serves every project, and a running sandbox can use
an add-on as soon as it has been installed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from sandgate.agents.base import Agent
from sandgate.base.container_paths import ADAPTERS, AGENTS, TOOLS
from sandgate.base.paths import digest
from sandgate.config.schema import Settings
from sandgate.images.toolchains.choice import ChosenTool

DOCKER_CLIENT = f"{TOOLS}/docker"
DOCKER_PLUGINS = ("docker-buildx", "docker-compose")
_COPY_CLIENT = "cp /usr/bin/docker /usr/libexec/docker/cli-plugins/* commands/"


class Addon(Struct, frozen=True, kw_only=True):
    """How to install one add-on. `container/image/installer/addon.py` reads this as JSON."""

    name: str
    folder: str
    # The image in which the add-on is installed. It is part of the volume's name, so only projects
    # that trust the same image share the volume.
    installer: str
    registry: Literal["conda", "npm"] | None  # With None, `script` does the whole installation.
    packages: Sequence[str]
    # Bounds for the first package's version. If no release is within them, the nearest is taken.
    least: tuple[int, ...] = ()
    below: tuple[int, ...] = ()
    without: Sequence[str] = ()
    alone: bool = False
    commands: Sequence[str] = ()
    script: str = ""
    own_node: bool = False  # Whether the add-on runs on Sandgate's Node, and not the project's.

    @property
    def volume(self) -> str:
        return f"sandgate-addon-{self.name}-{digest(repr(self), 16)}"


class Installed(Struct, frozen=True):
    versions: dict[str, str]  # Each package's version, with the main package first.
    sources: list[str] = []  # The registries that the tool says it downloads packages from.

    @property
    def version(self) -> str:
        return next(iter(self.versions.values()))


def npm_packages(agent: Agent, settings: Settings) -> list[str]:
    version = settings.image.versions.get(agent.name)
    own = [f"{agent.package}@{version}" if version else agent.package] if agent.package else []
    return [*own, *agent.companions]


def of_agent(agent: Agent, settings: Settings, installer: str) -> Addon:
    return Addon(
        name=agent.name,
        folder=f"{AGENTS}/{agent.name}",
        installer=installer,
        registry="npm",
        packages=npm_packages(agent, settings),
        own_node=True,
    )


def adapters(agents: Iterable[Agent], installer: str) -> Addon:
    """One add-on for all the agents' adapters, since every sandbox mounts it.

    Their optional packages are second copies of the agents, so they are left out. npm does that
    only for a local install.
    """
    packages = " ".join(agent.adapter.package for agent in agents if agent.adapter)
    options = "--omit=optional --ignore-scripts --no-fund --no-audit --no-update-notifier"
    return Addon(
        name="acp-adapters",
        folder=ADAPTERS,
        installer=installer,
        registry=None,
        packages=(),
        script=f"npm install --prefix . --globalconfig /usr/local/etc/npmrc {options} {packages} >&2",
    )


def of_tool(wanted: ChosenTool, installer: str) -> Addon | None:
    """The add-on for a tool, or None if the tool comes from Debian and so is in the image."""
    tool, span = wanted.tool, wanted.span
    if not tool.packages_for(span):
        return None
    return Addon(
        name=tool.name,
        folder=tool.folder,
        installer=installer,
        registry=tool.registry,
        packages=tool.packages_for(span),
        least=span.least,
        below=span.below,
        without=tool.without,
        alone=tool.skips_dependencies,
        commands=tool.commands,
        script=tool.script,
    )


def docker_client(engine_image: str) -> Addon:
    return Addon(
        name="docker",
        folder=DOCKER_CLIENT,
        installer=engine_image,
        registry=None,
        packages=(),
        script=_COPY_CLIENT,
    )
