"""Describes this machine for a bug report. Of settings and variables, it has only the names."""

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

_RELEVANT_VARIABLES = re.compile(r"DOCKER_.*|SANDGATE_HOME|(?i:(https?|no|all)_proxy)")


def _without_secrets(check: Check) -> Check:
    """Mask a check's text. An error about a setting quotes the value, which may be a secret."""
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
            "variables": sorted(filter(_RELEVANT_VARIABLES.fullmatch, os.environ)),
        },
        "engine": None,
        "settings": None,
        "workspace": {"object_format": ws.object_format} if ws else None,
    }
    settings = None
    with logs.ignoring(SandgateError):  # The checks already report broken settings.
        loaded = load(home, project)
        settings, report["settings"] = (
            loaded.settings,
            sorted(".".join(key) for key in loaded.layer),
        )
    with logs.ignoring(SandgateError):
        report["engine"] = registry.backend_for(home, ws, settings).describe()
    return report
