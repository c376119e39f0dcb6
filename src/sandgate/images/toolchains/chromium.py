"""Debian's Chromium, where Playwright and Puppeteer look for a browser."""

from __future__ import annotations

from collections.abc import Iterator

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import PROGRAMS
from sandgate.config.schema import Registries
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder

_BROWSER = "/usr/bin/chromium"
_DRIVERS = {"@playwright/test", "playwright", "puppeteer"}
# Playwright has no setting for a browser's path. Each Playwright version looks in a folder that is
# named after a browser revision, so a link for each revision leads to one shared folder. The
# revision number grows by about fifty a year.
_REVISIONS = range(1050, 1450)
_PLAYWRIGHT_FOLDER = f"{PROGRAMS}/playwright"
_PLAYWRIGHT_PATHS = (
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

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        for section in ("dependencies", "devDependencies"):
            named = folder.json("package.json", section)
            if isinstance(named, dict) and _DRIVERS & named.keys():
                yield ToolRequest("package.json")

    def contribute(self, mirrors: Registries) -> Contribution:
        return Contribution(
            image_links={f"{_PLAYWRIGHT_FOLDER}/{path}": _BROWSER for path in _PLAYWRIGHT_PATHS},
            seed_links={
                f".cache/ms-playwright/{kind}-{revision}": _PLAYWRIGHT_FOLDER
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
