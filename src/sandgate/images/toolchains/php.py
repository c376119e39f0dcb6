"""PHP, with Debian's Composer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder


class Php(Toolchain):
    name = program = "php"

    packages = ("php",)
    commands = ("bin/php",)
    # Debian's Composer would run on Debian's PHP, and choose packages for that version.
    script = """
    printf '#!/bin/sh\\nexec php -d include_path=.:/usr/share/php /usr/bin/composer "$@"\\n' >commands/composer
    chmod +x commands/composer
    """
    from_debian = {"composer": "composer"}

    caches = (".cache/composer",)

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has("composer.json"):
            yield self.request_for_range(
                "composer.json", folder.json("composer.json", "require", "php")
            )

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return ["https://repo.packagist.org"]


TOOLS = [Php()]
