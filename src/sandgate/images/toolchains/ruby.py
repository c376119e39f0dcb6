"""Ruby, with Bundler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.base.container_paths import HOME
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import COMPILER, CONDA_COMPILERS, Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder

# Gems with C code call the compiler by the name that it had when conda-forge built Ruby. This
# script makes commands with those names, which run the image's compiler.
_COMPILER_WRAPPERS = """
for tool in cc gcc c++ g++ cpp ar gcc-ar as ld nm gcc-nm ranlib gcc-ranlib strip objcopy; do
  wrapper=commands/$(uname -m)-conda-linux-gnu-$tool
  printf '#!/bin/sh\\nexec %s "$@"\\n' $tool >$wrapper
  chmod +x $wrapper
done
"""


class Ruby(Toolchain):
    name = program = "ruby"

    packages = ("ruby",)
    without = CONDA_COMPILERS
    commands = tuple(f"bin/{name}" for name in ("ruby", "gem", "bundle*", "rake", "irb", "erb"))
    script = _COMPILER_WRAPPERS
    from_debian = COMPILER

    caches = (".local/cache", ".bundle/cache")
    variables = {"GEM_HOME": f"{HOME}/.local"}  # Gems' programs then go to ~/.local/bin, on PATH.

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has(".ruby-version"):
            yield self.request_for(".ruby-version", folder.line(".ruby-version"))
        if folder.has("Gemfile"):
            allowed = folder.search("Gemfile", r"""^[ \t]*ruby[ \t(]+(["'][^#\n:]*)""")
            yield self.request_for_range("Gemfile", allowed)

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return ["https://rubygems.org", "https://index.rubygems.org"]


TOOLS = [Ruby()]
