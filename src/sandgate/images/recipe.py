"""The image: a shared base, and a layer per project and user. Each tag follows its inputs."""

from __future__ import annotations

import hashlib
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath

from msgspec import Struct

from sandgate import storage
from sandgate.agents import environment, registry
from sandgate.agents.base import Agent
from sandgate.config.load import read_bounded
from sandgate.config.schema import Settings
from sandgate.container_paths import PROGRAMS
from sandgate.errors import UsageError
from sandgate.images import sources
from sandgate.paths import Home

BASE_REPOSITORY = "sandgate-base"
PROJECT_REPOSITORY = "sandgate"
DRAFT_REPOSITORY = "sandgate-draft"  # For a build that is under way.
REPOSITORIES = (BASE_REPOSITORY, PROJECT_REPOSITORY, DRAFT_REPOSITORY)
_BASE_FILES = ("Dockerfile", "mirrors.sh", "postgres_client.py")


class Layer(Struct, frozen=True):
    repository: str
    files: Mapping[str, bytes]  # The build's context, with its Dockerfile.
    arguments: Mapping[str, str]
    downloads: bool = True
    addresses: tuple[str, ...] = ()  # The arguments that name a server which the build dials.

    @property
    def tag(self) -> str:
        inputs = repr((sorted(self.files.items()), sorted(self.arguments.items())))
        return f"{self.repository}:{hashlib.sha256(inputs.encode()).hexdigest()[:16]}"


class Recipe(Struct, frozen=True):
    parent: str  # The image that the base is built on.
    base: Layer
    project: Layer


class _Generation(Struct):
    generation: int = 0


def _generation(home: Home) -> _Generation:
    return storage.read_if_sound(home.image_generation, _Generation) or _Generation()


def _certificates(settings: Settings) -> dict[str, bytes]:
    files = {"certs/.keep": b""}
    for number, path in enumerate(settings.image.ca_certs):
        content = read_bounded(path)
        if b"-----BEGIN CERTIFICATE" not in content or b"PRIVATE KEY" in content:
            raise UsageError(
                f"{path} is not a plain PEM certificate", "give the CA's .crt, with no key"
            )
        files[f"certs/{number}.crt"] = content.rstrip() + b"\n"
    return files


def _own_instructions(settings: Settings) -> bytes:
    if not (path := settings.image.dockerfile):
        return b""
    text = read_bounded(path).removeprefix(b"\xef\xbb\xbf")
    if any(row.upper().split()[:1] == [b"FROM"] for row in text.splitlines() if row[:1].strip()):
        raise UsageError(
            f"{path} has a FROM line", "remove it: the file builds on Sandgate's image"
        )
    return text


def _packages(agents: Iterable[Agent], settings: Settings) -> list[str]:
    packages = []
    for agent in agents:
        version = settings.image.versions.get(agent.name)
        if agent.package:
            packages.append(f"{agent.package}@{version}" if version else agent.package)
        packages += agent.companions
    return packages


def _mirrors(settings: Settings) -> dict[str, str]:
    mirrors = settings.image.registries
    return {
        "NPM_MIRROR": mirrors.npm or "",
        "PYTHON_MIRROR": mirrors.python or "",
        "APT_MIRROR": mirrors.apt or "",
    }


def _base_layer(home: Home, settings: Settings) -> Layer:
    files = {name: sources.read(name) for name in _BASE_FILES}
    mirrors = _mirrors(settings)
    arguments = {
        "BASE": settings.image.base,
        "GENERATION": str(_generation(home).generation),
        "AGENT_PACKAGES": " ".join(_packages(registry.BUILT_IN.values(), settings)),
        **mirrors,
    }
    return Layer(
        BASE_REPOSITORY, files | _certificates(settings), arguments, addresses=tuple(mirrors)
    )


def _link_script(links: Mapping[str, str]) -> bytes:
    lines = []
    for path, target in links.items():
        lines.append(shlex.join(["mkdir", "-p", str(PurePosixPath(path).parent)]))
        lines.append(shlex.join(["ln", "-sf", target, path]))
    return "".join(f"{line}\n" for line in lines).encode()


def _project_layer(base: Layer, settings: Settings, user: tuple[int, int]) -> Layer:
    image, added = settings.image, environment.for_image()
    template = sources.read("project.Dockerfile")
    files = {"Dockerfile": template.replace(b"# PROJECT INSTRUCTIONS", _own_instructions(settings))}
    programs = sources.programs() | {"links.sh": _link_script(added.image_links)}
    files |= {f"root{PROGRAMS}/{name}": content for name, content in programs.items()}
    files |= {f"root{path}": text.encode() for path, text in added.image_files.items()}
    custom = _packages((registry.get(settings, name) for name in settings.agents), settings)
    arguments = {
        "BASE": base.tag,
        "APT_PACKAGES": " ".join(image.apt),
        "NPM_PACKAGES": " ".join([*image.npm, *custom]),
        "USER_ID": str(user[0]),
        "GROUP_ID": str(user[1]),
        **_mirrors(settings),
    }
    downloads = bool(image.apt or image.npm or custom or image.dockerfile)
    return Layer(PROJECT_REPOSITORY, files, arguments, downloads)


def recipe_for(home: Home, settings: Settings, user: tuple[int, int]) -> Recipe:
    agents = registry.known(settings)
    unknown = settings.image.versions.keys() - agents.keys()
    if unknown:
        raise UsageError(
            f"image.versions names no agent: {', '.join(unknown)}", f"use {', '.join(agents)}"
        )
    base = _base_layer(home, settings)
    return Recipe(settings.image.base, base, _project_layer(base, settings, user))


@contextmanager
def next_generation(home: Home) -> Iterator[None]:
    """Makes every recipe install the agents afresh. After a failure, the old images stay in use."""
    home.make(home.state)
    before = _generation(home)
    storage.write(home.image_generation, _Generation(time.time_ns()))
    try:
        yield
    except BaseException:
        storage.write(home.image_generation, before)
        raise
