"""What Sandgate knows about a tool. Each is a subclass, in its language's file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import TOOLS
from sandgate.config.schema import Registries
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import Span

COMPILER = {"cc": "build-essential"}
# The image has its own, which also sees the libraries of `image.apt`.
CONDA_COMPILERS = (
    *("gcc", "gxx", "gfortran", "binutils", "sysroot", "kernel-headers"),
    *("libgcc-devel", "libstdcxx-devel", "libsanitizer"),
)
_NEWEST = ("", "latest", "stable", "lts", "lts/*", "node", "current", "system", "true", "*")


class Wish(Struct, frozen=True):
    """One file's request for a tool."""

    file: str
    spans: Sequence[Span] = ()  # Any of them will do. With none, any version will.
    unmet: str = ""  # The kind of version that it names, if that is no number.
    is_feature: bool = False  # A dev container adds it to its image.


class Toolchain:
    name: str
    aliases: Sequence[str] = ()  # What version managers call it.
    program: str  # An image that has this has the tool.
    requires: Sequence[str] = ()  # Other tools.

    # Installing it. The version is that of the first package. With no package, it is Debian's.
    registry: Literal["conda", "npm"] = "conda"
    packages: Sequence[str] = ()
    without: Sequence[str] = ()  # Starts of the names of dependencies that it does not need here.
    alone: bool = False  # It needs none of its dependencies here.
    commands: Sequence[str] = ()  # Patterns in its folder, for what goes on PATH.
    script: str = ""  # It runs in that folder afterwards. Addresses that it prints are registries.
    from_debian: Mapping[str, str] = {}  # Programs that it needs in the image, with their packages.
    usual = Span()  # For a project that names no version.

    # Using it.
    variables: Mapping[str, str] = {}  # Unless it is the one that the user put in the image.
    addon_variables: Mapping[str, str] = {}  # Only if Sandgate has installed it.
    caches: Sequence[str] = ()  # Folders of the home that hold only its downloads.
    advice: str = ""  # For the agent.

    @property
    def folder(self) -> str:
        return f"{TOOLS}/{self.name}"

    def detect(self, folder: ProjectFolder) -> Iterator[Wish]:
        """The most exact file first."""
        return iter(())

    def wish(self, file: str, written: object) -> Wish:
        """For a version, such as 1.24, or a name for the newest."""
        text = str(written or "").strip().lower()
        if text in _NEWEST:
            return Wish(file)
        version = versions.parse(text)
        return (
            Wish(file, [Span.series(version)]) if version else Wish(file, unmet="a named version")
        )

    def wish_for_range(self, file: str, written: object) -> Wish:
        return Wish(file, versions.ranges(written) if isinstance(written, str) else ())

    def to_install(self, spans: Sequence[Span], others: Mapping[str, Sequence[Span]]) -> Span:
        """The newest version in this span is taken. `others` is what each tool was asked for."""
        return max(spans, key=lambda span: span.least, default=self.usual)

    def packages_for(self, span: Span) -> Sequence[str]:
        return self.packages

    def sources(self, mirrors: Registries) -> Sequence[str]:
        """The addresses that it downloads packages from, for the `packages` preset."""
        return ()

    def contribute(self, mirrors: Registries) -> Contribution:
        """Its proxy, certificate and mirror settings. Its caches are in the home, which lasts."""
        return Contribution()
