"""Debian's Chromium, where Playwright and Puppeteer look for a browser."""

from __future__ import annotations

from collections.abc import Iterator

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import PROGRAMS
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import Toolchain, Wish
from sandgate.images.toolchains.project_files import ProjectFolder

_BROWSER = "/usr/bin/chromium"
_DRIVERS = {"@playwright/test", "playwright", "puppeteer"}
# Playwright has no setting for a browser's path. Each of its versions looks in a folder that is
# named after a revision, so all of those lead to one folder. They grow by about fifty a year.
_REVISIONS = range(1050, 1450)
_AS_PLAYWRIGHT_HAS_IT = f"{PROGRAMS}/playwright"
_LOOKED_FOR = (
    "INSTALLATION_COMPLETE",
    *("chrome-linux/chrome", "chrome-linux64/chrome", "chrome-linux-arm64/chrome"),
    "chrome-linux/headless_shell",
    "chrome-headless-shell-linux64/chrome-headless-shell",
    "chrome-headless-shell-linux-arm64/chrome-headless-shell",
)


class Chromium(Toolchain):
    name = program = "chromium"
    aliases = ("chrome",)

    from_debian = {"chromium": "chromium"}

    advice = "Playwright and Puppeteer find this Chromium by themselves; do not install a browser."

    def detect(self, folder: ProjectFolder) -> Iterator[Wish]:
        for section in ("dependencies", "devDependencies"):
            named = folder.json("package.json", section)
            if isinstance(named, dict) and _DRIVERS & named.keys():
                yield Wish("package.json")

    def contribute(self, mirrors: Registries) -> Contribution:
        return Contribution(
            image_links={f"{_AS_PLAYWRIGHT_HAS_IT}/{path}": _BROWSER for path in _LOOKED_FOR},
            seed_links={
                f".cache/ms-playwright/{kind}-{revision}": _AS_PLAYWRIGHT_HAS_IT
                for kind in ("chromium", "chromium_headless_shell")
                for revision in _REVISIONS
            },
            variables={
                "CHROME_BIN": _BROWSER,
                "PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS": "1",
                "PUPPETEER_EXECUTABLE_PATH": _BROWSER,
                "PUPPETEER_SKIP_DOWNLOAD": "1",
            },
        )


TOOLS = [Chromium()]
