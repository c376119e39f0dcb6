"""Rust, with Cargo."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import CERTIFICATES, FILES, HOME
from sandgate.base.text import quoted
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import COMPILER, CONDA_COMPILERS, Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder


def _config(mirror: str | None) -> str:
    rows = [f"http.cainfo = {quoted(CERTIFICATES)}", f'install.root = "{HOME}/.local"']
    if mirror:
        rows.append('source.crates-io.replace-with = "mirror"')
        rows.append(f"source.mirror.registry = {quoted(f'sparse+{mirror}/')}")
    return "\n".join(rows) + "\n"


class Rust(Toolchain):
    name = "rust"
    aliases = ("cargo",)
    program = "cargo"

    packages = ("rust",)
    without = CONDA_COMPILERS
    commands = ("bin/cargo*", "bin/rust*", "bin/clippy-driver")
    script = "rm -rf share/doc"
    from_debian = COMPILER

    caches = (".cargo/registry/cache", ".cargo/registry/index")
    variables = {"CARGO_HOME": f"{HOME}/.cargo"}

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        """Cargo.toml's `rust-version` is only a minimum, so the newest Rust is taken."""
        for file in filter(folder.has, ("rust-toolchain.toml", "rust-toolchain")):
            is_toml = "[" in folder.text(file)
            channel = folder.toml(file, "toolchain", "channel") if is_toml else folder.line(file)
            yield self.request_for(file, channel)
        if folder.has("Cargo.toml"):
            yield ToolRequest("Cargo.toml")

    def request_for(self, file: str, written: object) -> ToolRequest:
        for channel in ("nightly", "beta"):
            if str(written).startswith(channel):
                return ToolRequest(file, unmet=f"the {channel} channel")
        return super().request_for(file, written)

    def sources(self, mirrors: Registries) -> Sequence[str]:
        if mirrors.cargo:
            return [mirrors.cargo]
        return ["https://index.crates.io", "https://static.crates.io"]

    def contribute(self, mirrors: Registries) -> Contribution:
        """Links Cargo's settings into `/`, since Cargo looks for them in every parent folder."""
        return Contribution(
            image_links={"/.cargo/config.toml": f"{FILES}/cargo.toml"},
            files={"cargo.toml": _config(mirrors.cargo)},
        )


TOOLS = [Rust()]
