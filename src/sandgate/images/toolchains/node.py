"""Node, the package managers beside npm, and the other JavaScript runtimes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Literal

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import CERTIFICATES, HOME, PROGRAMS
from sandgate.config.addresses import PROXY_URL
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange

_CODE_NAMES = {"fermium": 14, "gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_NEWEST_NODE = ("lts", "lts/*", "latest", "node", "current", "stable")


def newest_lts(today: date) -> int:
    """From Node 26 on, the version with the year's number gets long-term support in late October."""
    last_started = today.year % 100 - (today.month < 11)
    return last_started if last_started >= 26 else 24


def header_links(version: str, *, is_addon: bool) -> dict[str, str]:
    """Seed links that let node-gyp find Node's own headers, as if it had downloaded them."""
    return {f".cache/node-gyp/{version}": f"{Node().folder if is_addon else PROGRAMS}/node-gyp"}


class Node(Toolchain):
    name = "node"
    aliases = ("nodejs",)
    program = "node"

    packages = ("nodejs",)
    commands = ("bin/node", "bin/npm", "bin/npx", "bin/corepack")
    script = "mkdir node-gyp && ln -s ../include node-gyp/ && echo 99 >node-gyp/installVersion"
    default_versions = VersionRange.series((24,))

    caches = (".npm/_cacache",)

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        for file in filter(folder.has, (".nvmrc", ".node-version")):
            yield self.request_for(file, folder.line(file))
        pinned = folder.json("package.json", "volta", "node")
        if pinned:
            yield self.request_for("package.json", pinned)
        allowed = folder.json("package.json", "engines", "node")
        if allowed:
            yield self.request_for_range("package.json", allowed)

    def request_for(self, file: str, written: object) -> ToolRequest:
        if str(written).strip().lower() in _NEWEST_NODE:
            return ToolRequest(file, [VersionRange((newest_lts(date.today()),))])
        return super().request_for(
            file, _CODE_NAMES.get(str(written).lower().removeprefix("lts/"), written)
        )

    def to_install(
        self, spans: Sequence[VersionRange], others: Mapping[str, Sequence[VersionRange]]
    ) -> VersionRange:
        return super().to_install(spans, others).first_series(1)


class _UsesNpmRegistry(Toolchain):
    """A tool that downloads from npm's registry.

    A project asks for it with `packageManager` in package.json, or by having one of `files`.
    """

    registry: Literal["conda", "npm"] = "npm"
    files: Sequence[str] = ()

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        name, _, version = str(folder.json("package.json", "packageManager")).partition("@")
        if name == self.name:
            yield self.request_for("package.json", version)
        yield from map(ToolRequest, filter(folder.has, self.files))

    def contribute(self, mirrors: Registries) -> Contribution:
        """Names the mirror in a variable, since none of these tools reads npm's global npmrc."""
        return Contribution(variables={"NPM_CONFIG_REGISTRY": mirrors.npm} if mirrors.npm else {})


class Pnpm(_UsesNpmRegistry):
    name = program = "pnpm"
    packages = ("pnpm",)
    files = ("pnpm-lock.yaml", "pnpm-workspace.yaml")
    default_versions = VersionRange.series((10,))

    caches = (".cache/pnpm-store", ".cache/pnpm")

    # Without a store folder, pnpm would put its store among the project's files.
    variables = {
        "PNPM_HOME": f"{HOME}/.local/bin",
        "npm_config_store_dir": f"{HOME}/.cache/pnpm-store",
        "pnpm_config_store_dir": f"{HOME}/.cache/pnpm-store",
    }


class Yarn(_UsesNpmRegistry):
    name = program = "yarn"
    files = ("yarn.lock",)
    script = "cd /tmp; yarn config get registry 2>/dev/null || yarn config get npmRegistryServer"
    default_versions = VersionRange.series((1,))

    caches = (".cache/yarn", ".yarn/berry/cache")

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        yield from super().detect(folder)
        if folder.has(".yarnrc.yml"):
            yield ToolRequest(".yarnrc.yml", [VersionRange((2,))])

    def packages_for(self, span: VersionRange) -> Sequence[str]:
        return ["yarn" if span.least < (2,) else "@yarnpkg/cli-dist"]

    def contribute(self, mirrors: Registries) -> Contribution:
        """From version 2 on, Yarn reads its proxy and registry only from its own variables."""
        found = super().contribute(mirrors)
        found.variables |= {"YARN_HTTP_PROXY": PROXY_URL, "YARN_HTTPS_PROXY": PROXY_URL}
        found.variables["YARN_ENABLE_TELEMETRY"] = "0"
        if mirrors.npm:
            found.variables["YARN_NPM_REGISTRY_SERVER"] = mirrors.npm
        return found


class Bun(_UsesNpmRegistry):
    name = program = "bun"
    packages = ("bun",)
    files = ("bun.lock", "bun.lockb", "bunfig.toml")

    caches = (".bun/install/cache",)


class Deno(_UsesNpmRegistry):
    name = program = "deno"
    registry = "conda"
    packages = ("deno",)
    commands = ("bin/deno",)
    files = ("deno.json", "deno.jsonc", "deno.lock")

    caches = (".cache/deno/npm", ".cache/deno/remote")
    variables = {"DENO_NO_UPDATE_CHECK": "1", "DENO_CERT": CERTIFICATES}

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return ["https://jsr.io", "https://npm.jsr.io"]


TOOLS = [Node(), Pnpm(), Yarn(), Bun(), Deno()]
