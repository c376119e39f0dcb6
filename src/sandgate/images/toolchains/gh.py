"""GitHub's command line."""

from __future__ import annotations

from sandgate.images.toolchains.base import Toolchain


class Gh(Toolchain):
    name = program = "gh"
    aliases = ("github-cli",)

    packages = ("gh",)
    commands = ("bin/gh",)

    variables = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}


TOOLS = [Gh()]
