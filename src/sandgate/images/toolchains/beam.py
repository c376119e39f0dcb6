"""Erlang and Elixir."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.base.container_paths import CERTIFICATES, HOME
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import COMPILER, Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder

_HEX = ("https://repo.hex.pm", "https://builds.hex.pm")


class Erlang(Toolchain):
    name = "erlang"
    aliases = ("otp",)
    program = "erl"

    packages = ("erlang",)
    commands = tuple(f"bin/{name}" for name in ("erl", "erlc", "escript", "dialyzer", "ct_run"))

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        yield from map(ToolRequest, folder.matching("rebar.config", "erlang.mk"))

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return _HEX


class Elixir(Toolchain):
    name = program = "elixir"

    packages = ("elixir",)
    # Elixir runs on the Erlang that it was compiled for, which comes with it.
    script = """
    for name in elixir elixirc mix iex; do
      printf '#!/bin/sh\\nPATH=%s/erts:$PATH exec %s/bin/%s "$@"\\n' "$PWD" "$PWD" $name >commands/$name
      chmod +x commands/$name
    done
    mkdir erts && ln -s ../bin/erl ../bin/erlc ../bin/escript erts/
    """
    from_debian = COMPILER

    caches = (".hex/packages",)
    variables = {
        "MIX_HOME": f"{HOME}/.mix",
        "HEX_HOME": f"{HOME}/.hex",
        "HEX_CACERTS_PATH": CERTIFICATES,
    }

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has("mix.exs"):
            yield self.request_for_range("mix.exs", folder.search("mix.exs", r'elixir:\s*"(.*?)"'))

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return _HEX


TOOLS = [Erlang(), Elixir()]
