"""Go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import HOME
from sandgate.config.schema import Registries
from sandgate.gateway.policy.rules import forwarded_url
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.base import COMPILER, CONDA_COMPILERS, Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange


class Go(Toolchain):
    name = "go"
    aliases = ("golang",)
    program = "go"

    packages = ("go",)
    without = CONDA_COMPILERS
    commands = ("bin/go", "bin/gofmt")
    from_debian = COMPILER

    caches = ("go/pkg/mod/cache/download",)
    variables = {"GOPATH": f"{HOME}/go", "GOBIN": f"{HOME}/.local/bin"}
    # conda-forge's build has other defaults than Go's own.
    addon_variables = {"CGO_ENABLED": "1", "CC": "cc", "CXX": "c++"}

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        """The `toolchain` and `go` lines each give a minimum, so a later patch release will do."""
        for file in filter(folder.has, ("go.work", "go.mod")):
            lines = (r"^toolchain[ \t]+go([\d.]+)", r"^go[ \t]+([\d.]+)")
            least = max(versions.parse(folder.search(file, line)) for line in lines)
            yield ToolRequest(file, [VersionRange(least).first_series(2)] if least else ())

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return [mirrors.go or "https://proxy.golang.org", "https://sum.golang.org"]

    def contribute(self, mirrors: Registries) -> Contribution:
        return Contribution(variables={"GOPROXY": forwarded_url(mirrors.go)} if mirrors.go else {})


TOOLS = [Go()]
