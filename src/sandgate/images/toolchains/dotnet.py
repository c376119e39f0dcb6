"""The .NET SDK."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import TOOLS as TOOLS_FOLDER
from sandgate.config.schema import Registries
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange


class Dotnet(Toolchain):
    name = program = "dotnet"
    aliases = ("dotnet-core", "dotnet-sdk")

    packages = ("dotnet-sdk", "dotnet-aspnetcore")
    commands = ("lib/dotnet/dotnet",)
    # A program that `dotnet build` makes loads the image's C++ library, which is too old for
    # conda-forge's ICU. So ICU comes from Debian, by a package whose name has no version in it.
    without = ("icu",)
    from_debian = {"icuinfo": "icu-devtools"}

    caches = (".nuget/packages",)
    addon_variables = {"DOTNET_ROOT": f"{TOOLS_FOLDER}/dotnet/lib/dotnet"}

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        least = versions.parse(
            folder.search("global.json", r'"sdk"[^}]{0,999}?"version"\s*:([^,}]+)')
        )
        if least:
            # An SDK's third number is a feature band and a patch: 8.0.204 is in the band 8.0.2xx.
            # Unless `rollForward` allows more, only later patches in the same band will do.
            rolls = folder.search(
                "global.json", r'(?i)"rollForward"\s*:\s*"\w*(feature|minor|major)'
            )
            band = (*least[:2], least[2] // 100 * 100 + 100) if least[2:] and not rolls else ()
            yield ToolRequest("global.json", [VersionRange(least, band).first_series(2)])
        file = folder.first_of("*.csproj", "*.fsproj", "*.sln", "*.slnx")
        if file:
            yield self.request_for(file, folder.search(file, r"<TargetFramework>net(\d+\.\d+)"))

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return ["https://api.nuget.org"]

    def contribute(self, mirrors: Registries) -> Contribution:
        quiet = (
            *("CLI_TELEMETRY_OPTOUT", "NOLOGO"),
            *("CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "SKIP_WORKLOAD_INTEGRITY_CHECK"),
        )
        found = Contribution(variables={f"DOTNET_{name}": "true" for name in quiet})
        # The lists of revoked certificates are on hosts that the sandbox may not reach.
        found.variables["NUGET_CERT_REVOCATION_MODE"] = "offline"
        return found


TOOLS = [Dotnet()]
