"""An agent or a tool, installed in a volume of its own that sandboxes can only read.

It is no part of any image. So one copy serves every project, and a sandbox that is running gets
it as soon as it is there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from sandgate.agents.base import Agent
from sandgate.base.container_paths import AGENTS, TOOLS
from sandgate.base.paths import digest
from sandgate.config.schema import Settings
from sandgate.images.toolchains.choice import Wanted

DOCKER_CLIENT = f"{TOOLS}/docker"
DOCKER_PLUGINS = ("docker-buildx", "docker-compose")
_COPY_CLIENT = "cp /usr/bin/docker /usr/libexec/docker/cli-plugins/* commands/"


class Addon(Struct, frozen=True, kw_only=True):
    """`container/image/installer/addon.py` reads this."""

    name: str
    folder: str
    # The image that installs it. Only projects that trust the same image share the result.
    installer: str
    registry: Literal["conda", "npm"] | None  # With none, its script does all.
    packages: Sequence[str]
    # Bounds for the first package's version. If none is within them, the nearest is taken.
    least: tuple[int, ...] = ()
    below: tuple[int, ...] = ()
    without: Sequence[str] = ()
    alone: bool = False
    commands: Sequence[str] = ()
    script: str = ""
    own_node: bool = False  # It runs on Sandgate's Node, whichever the project has.

    @property
    def volume(self) -> str:
        return f"sandgate-addon-{self.name}-{digest(repr(self), 16)}"


class Installed(Struct, frozen=True):
    versions: dict[str, str]  # By package, with the main one first.
    sources: list[str] = []  # Where it says that it downloads from.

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


def of_tool(wanted: Wanted, installer: str) -> Addon | None:
    """None for one that comes from Debian, and so is in the image."""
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
        alone=tool.alone,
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
