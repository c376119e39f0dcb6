"""Linters, task runners and other programs from conda-forge that need no set-up.

The list is closed, so that a project's files cannot have just any package installed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder


class PlainTool(Toolchain):
    def __init__(
        self,
        name: str,
        package: str = "",
        *,
        programs: Sequence[str] = (),
        files: Sequence[str] = (),
        aliases: Sequence[str] = (),
    ) -> None:
        """A project that has one of `files` gets the tool. The rest defaults to its name."""
        self.name, self.aliases, self._files = name, aliases, files
        self.program = programs[0] if programs else name
        self.packages = (package or name,)
        self.commands = [f"bin/{program}" for program in programs or [name]]

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        return map(ToolRequest, filter(folder.has, self._files))


_SAME_NAME = (
    *(
        "actionlint",
        "biome",
        "black",
        "markdownlint-cli2",
        "mypy",
        "prettier",
        "ruff",
        "shellcheck",
    ),
    *("taplo", "tflint", "typos", "vale", "yamllint", "zizmor"),
    *("buf", "direnv", "goreleaser", "hatch", "hugo", "kustomize", "lefthook", "meson", "ninja"),
    *("nox", "pipx", "pre-commit", "terraform", "tox", "zig"),
)
TOOLS = [
    *map(PlainTool, _SAME_NAME),
    PlainTool("golangci-lint", files=(".golangci.yml", ".golangci.yaml", ".golangci.toml")),
    PlainTool("markdownlint-cli", programs=("markdownlint",), aliases=("markdownlint",)),
    PlainTool("shfmt", "go-shfmt"),
    PlainTool("just", files=("justfile", "Justfile", ".justfile")),
    PlainTool("task", "go-task", files=("Taskfile.yml", "Taskfile.yaml"), aliases=("go-task",)),
    PlainTool("cmake", programs=("cmake", "ctest", "cpack"), files=("CMakeLists.txt",)),
    PlainTool("poetry", files=("poetry.lock",)),
    PlainTool("pdm", files=("pdm.lock",)),
    PlainTool("uv", programs=("uv", "uvx")),
    PlainTool("protoc", "libprotobuf", aliases=("protobuf",)),
    PlainTool("yq", "go-yq"),
    PlainTool("opentofu", programs=("tofu",), aliases=("tofu",)),
    PlainTool("helm", "kubernetes-helm"),
    PlainTool("kubectl", "kubernetes-client"),
    PlainTool("awscli", programs=("aws",), aliases=("aws-cli", "aws")),
    PlainTool("lua", programs=("lua", "luac")),
    PlainTool("dart", "dart-sdk"),
    PlainTool("julia"),
]
