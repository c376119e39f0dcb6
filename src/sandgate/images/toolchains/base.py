"""What Sandgate knows about a tool. Each tool is a subclass, in its language's file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import TOOLS
from sandgate.config.schema import Registries
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange

COMPILER = {"cc": "build-essential"}
# Compiler packages that are left out of an installation from conda. The image has a compiler of its
# own, which also finds the libraries that `image.apt` installs.
CONDA_COMPILERS = (
    *("gcc", "gxx", "gfortran", "binutils", "sysroot", "kernel-headers"),
    *("libgcc-devel", "libstdcxx-devel", "libsanitizer"),
)
_NEWEST = ("", "latest", "stable", "lts", "lts/*", "node", "current", "system", "true", "*")


class ToolRequest(Struct, frozen=True):
    """One file's request for a tool."""

    file: str
    # A version in any of these spans will do. With no span, any version will.
    spans: Sequence[VersionRange] = ()
    # If the file names a version that is not a number, and so cannot be installed: what kind it is,
    # such as "the nightly channel".
    unmet: str = ""
    is_feature: bool = False  # Whether the request is a feature in a devcontainer.json.


class Toolchain:
    name: str
    aliases: Sequence[str] = ()  # The names that version managers have for the tool.
    program: str  # An image that has this program counts as having the tool.
    requires: Sequence[str] = ()  # The names of other tools that this tool needs.

    # How the tool is installed. Its version is that of the first package. A tool with no package
    # comes from Debian, through `from_debian`.
    registry: Literal["conda", "npm"] = "conda"
    packages: Sequence[str] = ()
    # Dependencies whose names start with one of these are not installed.
    without: Sequence[str] = ()
    skips_dependencies: bool = False  # If true, none of the packages' dependencies are installed.
    commands: Sequence[str] = ()  # Globs in the tool's folder, for the programs that go on PATH.
    # A shell script that runs in the tool's folder after the installation. Any URL that it prints
    # is taken as a registry that the tool downloads from.
    script: str = ""
    # Programs that the tool needs in the image, each with the Debian package that has it.
    from_debian: Mapping[str, str] = {}
    default_versions = VersionRange()  # The versions to choose from when a project names none.

    # How the tool is set up in a sandbox.
    variables: Mapping[str, str] = {}  # They replace the image's, which may lead outside the home.
    addon_variables: Mapping[str, str] = {}  # Set only if the tool is installed as an add-on.
    caches: Sequence[str] = ()  # Folders in the home that hold only the tool's downloads.
    advice: str = ""  # A sentence for the agent's instructions.

    @property
    def folder(self) -> str:
        return f"{TOOLS}/{self.name}"

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        """Yields a request for each file that asks for the tool, the most exact first."""
        return iter(())

    def request_for(self, file: str, written: object) -> ToolRequest:
        """The request of a file that gives a version, such as 1.24, or a word such as "latest"."""
        text = str(written or "").strip().lower()
        if text in _NEWEST:
            return ToolRequest(file)
        version = versions.parse(text)
        return (
            ToolRequest(file, [VersionRange.series(version)])
            if version
            else ToolRequest(file, unmet="a named version")
        )

    def request_for_range(self, file: str, written: object) -> ToolRequest:
        return ToolRequest(file, versions.ranges(written) if isinstance(written, str) else ())

    def to_install(
        self, spans: Sequence[VersionRange], others: Mapping[str, Sequence[VersionRange]]
    ) -> VersionRange:
        """The span whose newest version is to be installed.

        `spans` are the versions that the project allows. `others` has the same for every wanted
        tool, by name.
        """
        return max(spans, key=lambda span: span.least, default=self.default_versions)

    def is_covered_by(self, span: VersionRange, others: Mapping[str, VersionRange]) -> bool:
        """Whether the tool is not needed, given the version of each tool that is chosen before it."""
        return False

    def packages_for(self, span: VersionRange) -> Sequence[str]:
        return self.packages

    def sources(self, mirrors: Registries) -> Sequence[str]:
        """The addresses that the tool downloads packages from, for the `packages` preset."""
        return ()

    def contribute(self, mirrors: Registries) -> Contribution:
        """The tool's proxy, certificate and mirror settings.

        Its caches need no setting, since they are in the home, which outlasts the sandbox.
        """
        return Contribution()
