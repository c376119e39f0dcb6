"""What a bug report needs to say about this machine. It has no value of any setting or variable."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from msgspec import structs

from sandgate import __version__
from sandgate.backends import registry
from sandgate.base import logs, system
from sandgate.base.checks import Check
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.serialization import Json
from sandgate.config.load import load
from sandgate.workspace.model import Workspace

_RELEVANT = re.compile(r"DOCKER_.*|SANDGATE_HOME|(?i:(https?|no|all)_proxy)")


def _without_secrets(check: Check) -> Check:
    """An error about a setting quotes its value."""
    detail = re.sub(r"cannot be '.*'", f"cannot be '{logs.MASK}'", check.detail)
    return structs.replace(check, detail=logs.mask(detail), remedy=logs.mask(check.remedy))


def make(home: Home, ws: Workspace | None, project: Path | None, checks: list[Check]) -> Json:
    report: Json = {
        "checks": [_without_secrets(check) for check in checks],
        "sandgate": __version__,
        "python": platform.python_version(),
        "system": {
            "platform": platform.platform(),
            "wsl": system.is_wsl(),
            "user_id": os.getuid(),
            "variables": sorted(filter(_RELEVANT.fullmatch, os.environ)),
        },
        "engine": None,
        "settings": None,
        "workspace": {"object_format": ws.object_format} if ws else None,
    }
    settings = None
    with logs.ignoring(SandgateError):  # The checks say why.
        loaded = load(home, project)
        settings, report["settings"] = (
            loaded.settings,
            sorted(".".join(key) for key in loaded.layer),
        )
    with logs.ignoring(SandgateError):
        report["engine"] = registry.backend_for(home, ws, settings).describe()
    return report
