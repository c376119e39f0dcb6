"""Checks this machine, and names the fix for whatever is wrong. It changes nothing."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sandgate.backends import registry
from sandgate.backends.base import Backend
from sandgate.base import system
from sandgate.base.checks import Check, warn_if
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.base.text import count
from sandgate.base.units import show_size
from sandgate.config.load import load
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.git.commands import supported_version
from sandgate.images.project import blueprint_for
from sandgate.operations import garbage
from sandgate.operations.context import Context
from sandgate.operations.diagnostics import bug_report, key_checks
from sandgate.operations.diagnostics.settings import check as check_settings
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

_MIN_FREE_BYTES = 5 * 1024**3


def _git() -> Check:
    try:
        return Check("git", "pass", supported_version())
    except SandgateError as error:
        return Check("git", "fail", error.cause, error.hint)


def _engine(home: Home, backend: Backend, loaded: LoadedSettings) -> Iterator[Check]:
    engine, endpoint = backend.probe(), backend.endpoint
    detail = f"{engine.product} {engine.version} at {endpoint.url}, from {endpoint.chosen_by}"
    yield Check("engine", "pass", detail)
    yield from backend.diagnose(loaded.settings, blueprint_for(home, loaded, engine.user).recipe)
    leftovers = garbage.find_leftovers(home, loaded.settings, Reporter())
    yield warn_if(leftovers, "leftovers", count(len(leftovers), "leftover"), "run `sandgate gc`")


def _free_space(folder: Path) -> int:
    """The free bytes on the disk that holds the folder, which need not exist yet."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    return shutil.disk_usage(nearest).free


def _of_wsl(*folders: Path | None) -> Iterator[Check]:
    for folder in folders:
        if folder and system.is_on_windows_drive(folder):
            detail = f"{folder} is on a Windows drive, where git is slow and file modes are lost"
            yield Check("wsl", "warn", detail, "move it into the distribution's own home")


def examine(home: Home, ws: Workspace | None, project: Path | None) -> Iterator[Check]:
    yield _git()
    usable = LoadedSettings(Settings(), {})
    try:
        loaded = load(home, project)
        check_settings(home, loaded)
    except SandgateError as error:
        yield Check("settings", "fail", error.cause, error.hint)
    else:
        usable = loaded
        detail = " ".join(loaded.warnings) or "valid"
        remedy = (
            "run `sandgate trust`"
            if loaded.is_untrusted or loaded.has_untrusted_devcontainer
            else "correct the file"
        )
        yield warn_if(loaded.warnings, "settings", detail, remedy)
        yield from key_checks.examine(home, loaded.settings)
    try:
        yield from _engine(home, registry.backend_for(home, ws, usable.settings), usable)
    except SandgateError as error:
        if not usable.settings.engine.kubernetes:
            error.add_hint(registry.working_alternative())
        yield Check("engine", "fail", error.cause, error.hint)
    work_dir = usable.settings.work_dir or home.default_work_dir
    yield from _of_wsl(project, work_dir)
    for slug, problem in lookup.unreadable(home).items():
        yield Check("workspace", "fail", f"{slug}: {problem}", "`sandgate ls` says what to do")
    free = min(_free_space(work_dir), _free_space(home.state))
    remedy = "free some space; `sandgate gc` may help"
    yield warn_if(free < _MIN_FREE_BYTES, "disk", f"{show_size(free)} free", remedy)


class Examined(Struct):
    checks: list[Check]
    report: Json


def doctor(context: Context, workspace: str | None) -> Examined:
    ws, project = context.optional_workspace(workspace), context.project
    checks = list(examine(context.home, ws, project))
    return Examined(checks, bug_report.make(context.home, ws, project, checks))
