"""Debian's Chromium, where Playwright and Puppeteer look for a browser."""

from __future__ import annotations

import re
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
# Playwright's installer also wants FFmpeg, though only a video needs it.
_FFMPEG_REVISIONS = range(1008, 1040)
# Chromium's own sandbox needs a user namespace, which ours forbids. Debian's launcher reads this.
_FLAGS = 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"\n'


def _members(folder: ProjectFolder) -> Iterator[str]:
    """The package.json of each member of the folder's npm, Yarn or pnpm workspace."""
    lists = (
        folder.json("package.json", "workspaces"),
        folder.json("package.json", "workspaces", "packages"),
        folder.yaml("pnpm-workspace.yaml", "packages"),
    )
    for pattern in (str(each) for found in lists if isinstance(found, list) for each in found):
        if not pattern.startswith(("!", "/")) and ".." not in pattern:
            # A true `**` would search node_modules.
            depths = {re.sub(r"\*{2,}", stars, pattern) for stars in ("*", "*/*")}
            found = folder.matching(*(f"{each or '.'}/package.json" for each in sorted(depths)))
            yield from (file for file in found if "node_modules" not in file)


class Chromium(Toolchain):
    name = program = "chromium"
    aliases = ("chrome",)

    from_debian = {"chromium": "chromium"}

    advice = (
        "Playwright and Puppeteer find this Chromium by themselves; do not install a browser."
        " To record a video, install ffmpeg with apt."
    )

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        for file in ("package.json", *_members(folder)):
            if "puppeteer" not in (text := folder.text(file)) and "playwright" not in text:
                continue
            sections = (folder.json(file, name) for name in ("dependencies", "devDependencies"))
            if any(isinstance(named, dict) and _DRIVERS & named.keys() for named in sections):
                yield ToolRequest(file)
                return
        for file in folder.matching("pyproject.toml", "requirements*.txt"):
            if folder.search(file, r"""(?:^|["'])(?:pytest-)?(playwright)(?![\w-])"""):
                yield ToolRequest(file)

    def contribute(self, mirrors: Registries) -> Contribution:
        links = {f"{_PLAYWRIGHT_FOLDER}/{path}": _BROWSER for path in _PLAYWRIGHT_PATHS}
        kinds = {"ffmpeg": _FFMPEG_REVISIONS}
        kinds |= dict.fromkeys(("chromium", "chromium_headless_shell"), _REVISIONS)
        return Contribution(
            image_files={"/etc/chromium.d/sandgate": _FLAGS},
            image_links=links | {f"{_PLAYWRIGHT_FOLDER}/ffmpeg-linux": "/usr/bin/ffmpeg"},
            seed_links={
                f".cache/ms-playwright/{kind}-{revision}": _PLAYWRIGHT_FOLDER
                for kind, revisions in kinds.items()
                for revision in revisions
            },
            variables={
                "CHROME_BIN": _BROWSER,
                "PLAYWRIGHT_SKIP_BROWSER_GC": "1",
                "PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS": "1",
                "PUPPETEER_EXECUTABLE_PATH": _BROWSER,
                "PUPPETEER_SKIP_DOWNLOAD": "1",
            },
        )


TOOLS = [Chromium()]
