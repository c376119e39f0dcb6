"""The recipe for a sandbox's image: a shared base, and a layer for each project and user.

Agents and tools are installed apart from the image, as add-ons.
"""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath

from msgspec import Struct, structs

from sandgate.agents import environment, registry
from sandgate.agents.base import Contribution
from sandgate.base import storage
from sandgate.base.container_paths import MANAGED, PROGRAMS
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config import certificates
from sandgate.config.document import read_bounded
from sandgate.config.schema import DEFAULT_BASE, Registries, Settings
from sandgate.images import addons, sources
from sandgate.images.addons import Addon
from sandgate.images.layer import BASE_REPOSITORY, PROJECT_REPOSITORY, Layer
from sandgate.images.toolchains import registry as toolchains
from sandgate.images.toolchains.base import Toolchain
from sandgate.services import inner_engine

_CERTIFICATES = "root/usr/local/share/ca-certificates/sandgate"


class Base(Struct, frozen=True):
    """A parent image with Sandgate's runtime added.

    There are two ways to add the runtime, and the back end chooses by what it finds in the parent.
    """

    parent: str | Layer
    # For a parent that is Debian with Node. This build also adds a compiler and other packages.
    on_debian: Layer | None
    on_other: Layer  # For any other parent. This build copies in the files of `Recipe.runtime`.

    @property
    def tag(self) -> str:
        """The base's tag, which is the same whichever of the two layers is built."""
        return (self.on_debian or self.on_other).tag


class Recipe(Struct, frozen=True, kw_only=True):
    # Sandgate's default base. `runtime` and `engine` are built on it. It is often the same as
    # `installer` and `base`.
    default: Base
    runtime: Layer
    installer: Base  # The base that `image.base` names. Add-ons are installed in it.
    base: Base  # What `project` is built on: `installer`, or the dev container's base.
    project: Layer
    programs: list[str]  # The programs to look for in the built image.
    agents: dict[str, Addon]
    adapters: Addon
    engine: Layer | None = None  # The image of the inner engine.
    # The agent that is installed right after the build, so that its download can start during the
    # build.
    next_agent: str | None = None

    @property
    def tags(self) -> set[str]:
        bases = (self.default, self.installer, self.base)
        parents = [base.parent for base in bases if isinstance(base.parent, Layer)]
        layers = (*parents, self.runtime, self.project, *filter(None, [self.engine]))
        return {base.tag for base in bases} | {layer.tag for layer in layers}


class _Generation(Struct):
    generation: int = 0


def _generation(home: Home) -> _Generation:
    return storage.read_unless_damaged(home.image_generation, _Generation) or _Generation()


def _certificates(home: Home, settings: Settings) -> dict[str, bytes]:
    files = {f"{_CERTIFICATES}/.keep": b""}
    for number, path in enumerate(certificates.extra(home, settings)):
        content = read_bounded(path)
        if b"-----BEGIN CERTIFICATE" not in content or b"PRIVATE KEY" in content:
            raise UsageError(
                f"{path} is not a plain PEM certificate", "give the CA's .crt, with no key"
            )
        files[f"{_CERTIFICATES}/{number}.crt"] = content.rstrip() + b"\n"
    return files


def _users_dockerfile(settings: Settings) -> bytes:
    if not (path := settings.image.dockerfile):
        return b""
    text = read_bounded(path).removeprefix(b"\xef\xbb\xbf")
    if any(row.upper().split()[:1] == [b"FROM"] for row in text.splitlines() if row[:1].strip()):
        raise UsageError(
            f"{path} has a FROM line", "remove it: the file builds on Sandgate's image"
        )
    return text


def _agents_in_image(settings: Settings) -> list[str]:
    """The agents that are installed in the image itself, and not as add-ons.

    They are the agents that the settings define, and any built-in agent that `image.dockerfile`
    mentions, since add-ons are not mounted during a build.
    """
    instructions = re.sub(rb"(?m)^\s*#.*", b"", _users_dockerfile(settings))
    words = re.findall(rb"[\w./@=-]+", instructions)
    mentioned = [name for name in registry.BUILT_IN if name.encode() in words]
    return list(dict.fromkeys([*settings.agents, *mentioned]))


def _mirrors(settings: Settings) -> dict[str, str]:
    mirrors = settings.image.registries
    return {
        "NPM_MIRROR": mirrors.npm or "",
        "PYTHON_MIRROR": mirrors.python or "",
        "APT_MIRROR": mirrors.apt or "",
    }


class _Bases:
    def __init__(self, home: Home, settings: Settings) -> None:
        mirrors = _mirrors(settings) | {"CONDA_MIRROR": settings.image.registries.conda or ""}
        self._addresses = tuple(mirrors)
        self._arguments = mirrors | {"GENERATION": str(_generation(home).generation)}
        self._files = _certificates(home, settings)
        self._files |= {f"root{PROGRAMS}/{name}": text for name, text in sources.of_base().items()}
        # The default base is always built the Debian way, since the other way copies in a runtime
        # that is itself built on the default base.
        plain = self._on_debian(DEFAULT_BASE)
        self.default = Base(DEFAULT_BASE, plain, plain)
        self.runtime = self._layer("runtime.Dockerfile", {}, BASE=plain.tag)

    def _layer(self, dockerfile: str, files: Mapping[str, bytes], **arguments: str) -> Layer:
        context = {**files, "Dockerfile": sources.read(f"image/{dockerfile}")}
        return Layer(BASE_REPOSITORY, context, self._arguments | arguments, True, self._addresses)

    def _on_debian(self, parent: str) -> Layer:
        return self._layer("Dockerfile", self._files, BASE=parent)

    def _on_other(self, parent: str) -> Layer:
        return self._layer("foreign.Dockerfile", {}, BASE=parent, RUNTIME=self.runtime.tag)

    def engine(self) -> Layer:
        layer = self._layer("engine.Dockerfile", sources.of_engine(), BASE=self.default.tag)
        return structs.replace(layer, executables=("engine/publish.py", "engine/runc.sh"))

    def of_setting(self, parent: str) -> Base:
        if parent == DEFAULT_BASE:
            return self.default
        return Base(parent, self._on_debian(parent), self._on_other(parent))

    def of_devcontainer(self, parent: str | Layer) -> Base:
        """A dev container's image only gets the runtime copied in, even if it is Debian."""
        return Base(parent, None, self._on_other(parent if isinstance(parent, str) else parent.tag))


def _link_script(links: Mapping[str, str]) -> bytes:
    lines = [f"mkdir -p {MANAGED}"]
    for path, target in links.items():
        lines.append(shlex.join(["mkdir", "-p", str(PurePosixPath(path).parent)]))
        lines.append(shlex.join(["ln", "-sfn", target, path]))
    for name in environment.managed_folders():
        lines.append(f"[ -L /etc/{name} ] || mv /etc/{name} {MANAGED}/")
        lines.append(f"ln -sfn {MANAGED}/{name} /etc/{name}")
    # Each built-in agent's command becomes a link to `agent.sh`, which fetches the agent on first
    # use. An agent that the user's settings have installed in the image is left as it is.
    for name in registry.BUILT_IN:
        lines.append(f"command -v {name} || ln -s {PROGRAMS}/agent.sh /usr/local/bin/{name}")
    return "".join(f"{line}\n" for line in ["mkdir -p /usr/local/bin", *lines]).encode()


def _project_layer(
    base: Base, settings: Settings, user: tuple[int, int], tools: Sequence[Toolchain]
) -> Layer:
    image = settings.image
    of_tools = (tool.contribute(Registries()) for tool in toolchains.KNOWN.values())
    added = Contribution.joined([environment.for_image(), *of_tools])
    template = sources.read("image/project.Dockerfile")
    files = {"Dockerfile": template.replace(b"# PROJECT INSTRUCTIONS", _users_dockerfile(settings))}
    programs = sources.programs() | {"links.sh": _link_script(added.image_links)}
    files |= {f"root{PROGRAMS}/{name}": content for name, content in programs.items()}
    files |= {f"root{path}": text.encode() for path, text in added.image_files.items()}
    custom = [
        package
        for name in _agents_in_image(settings)
        for package in addons.npm_packages(registry.get(settings, name), settings)
    ]
    needs = {
        f"{program}={package}" for tool in tools for program, package in tool.from_debian.items()
    }
    if base.parent == DEFAULT_BASE and base.on_debian:
        # The default base has a compiler already. Without this need, projects that differ only in
        # it share one image.
        needs.discard("cc=build-essential")
    arguments = {
        "BASE": base.tag,
        "APT_PACKAGES": " ".join(image.apt),
        "NPM_PACKAGES": " ".join([*image.npm, *custom]),
        "TOOL_NEEDS": " ".join(sorted(needs)),
        "USER_ID": str(user[0]),
        "GROUP_ID": str(user[1]),
        **_mirrors(settings),
    }
    downloads = bool(image.apt or image.npm or custom or image.dockerfile or needs)
    scripts = sorted(f"root{PROGRAMS}/{name}" for name in programs if name.endswith(".sh"))
    return Layer(PROJECT_REPOSITORY, files, arguments, downloads, executables=tuple(scripts))


def recipe_for(
    home: Home,
    settings: Settings,
    user: tuple[int, int],
    tools: Sequence[Toolchain] = (),
    devcontainer: str | Layer | None = None,
) -> Recipe:
    """`devcontainer` is the image that the project's dev container names, or its build."""
    agents = registry.known(settings)
    unknown = settings.image.versions.keys() - agents.keys()
    if unknown:
        raise UsageError(
            f"image.versions names no agent: {', '.join(unknown)}", f"use {', '.join(agents)}"
        )
    bases = _Bases(home, settings)
    installer = bases.of_setting(settings.image.base)
    base = bases.of_devcontainer(devcontainer) if devcontainer else installer
    asked_about = (
        name for tool in toolchains.KNOWN.values() for name in (tool.program, *tool.from_debian)
    )
    return Recipe(
        default=bases.default,
        runtime=bases.runtime,
        installer=installer,
        base=base,
        project=_project_layer(base, settings, inner_engine.user_for(settings, user), tools),
        engine=bases.engine() if settings.containers.enabled else None,
        programs=sorted(set(asked_about)),
        agents={
            name: addons.of_agent(agent, settings, installer.tag)
            for name, agent in registry.BUILT_IN.items()
        },
        adapters=addons.adapters(registry.BUILT_IN.values(), installer.tag),
    )


@contextmanager
def next_generation(home: Home) -> Iterator[None]:
    """Changes the inputs of every recipe, so that images and add-ons are all built afresh.

    If the `with` block fails, the change is undone, and the old images and add-ons stay in use.
    """
    home.make(home.state)
    before = _generation(home)
    storage.write(home.image_generation, _Generation(time.time_ns()))
    try:
        yield
    except BaseException:
        storage.write(home.image_generation, before)
        raise
