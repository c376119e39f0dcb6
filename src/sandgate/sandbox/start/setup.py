"""The `setup` command, which runs once for each workspace, and the downloads that it leaves."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.report import Reporter
from sandgate.config.schema import Settings
from sandgate.git.commands import InsideGit, Runner
from sandgate.images.toolchains.registry import CACHES
from sandgate.workspace.downloads import caches, npm
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import kept_files

# A function that runs `setup` in the sandbox, and passes the latest line of output to the callback
# that it is given. It returns the exit code and the end of the output, or None if the user has
# skipped `setup`.
Execute = Callable[[Callable[[str], None]], tuple[int, str] | None]


class _SetupDone(Struct):
    command: str = ""
    used_services: bool | None = None  # None if that is not known.


def _record(ws: Workspace) -> _SetupDone:
    return storage.read_unless_damaged(ws.paths.setup_done, _SetupDone) or _SetupDone()


def is_due(ws: Workspace, command: str) -> bool:
    return bool(command) and _record(ws).command != command


def forget_if_lost_with_services(ws: Workspace, settings: Settings) -> None:
    """Makes `setup` due again if it may have filled a service, whose data ends with each sandbox.

    Where that is not known, a project that has `on_start` is taken to fill its services there.
    """
    if not settings.services:
        return
    used = _record(ws).used_services
    if used or (used is None and not settings.on_start):
        ws.paths.setup_done.unlink(missing_ok=True)


def has_downloads_to_get(ws: Workspace) -> bool:
    return ws.home.downloads_of(ws.original).exists() and not ws.paths.has_downloads.exists()


def give_downloads(ws: Workspace, runner: Runner) -> None:
    """Copies in what the project's other workspaces have downloaded."""
    if has_downloads_to_get(ws):
        caches.give(ws, runner)
        npm.give(ws, runner)
        ws.paths.has_downloads.touch()


def run(
    ws: Workspace,
    runner: Runner,
    command: str,
    execute: Execute,
    reporter: Reporter,
    *,
    is_untouched: bool,
    has_used_services: Callable[[], bool | None],
) -> None:
    """Run `setup`, and keep what it downloaded for the project's other workspaces.

    Whole package caches are kept only if the workspace `is_untouched`, which means that no agent or
    command has run in it, so that none can have tampered with them.
    """
    folders = [folder for folder in CACHES if folder != npm.CACHE or not npm.locked(ws)]
    files_before = caches.count_files(runner, folders) if is_untouched else 0
    with (
        reporter.progress("Running the setup command") as show,
        kept_files.made_by_setup(ws, InsideGit(runner, ws.flag)),
    ):
        ended = execute(show)
    if not ended:
        return
    code, output = ended
    if code:
        reporter.warn(f"`setup` exited with {code}, and will run again next time:\n{output}")
    else:
        used_services = has_used_services()
        storage.write(ws.paths.setup_done, _SetupDone(command, used_services))
        if used_services:
            reporter.note(
                "`setup` uses a service, whose data ends with each sandbox, so it runs at every"
                " start; move that step to `on_start` to start sooner"
            )
    if not code and is_untouched and caches.count_files(runner, folders) != files_before:
        with reporter.progress("Keeping the downloads for this project's other workspaces"):
            caches.keep(ws, runner, folders)
        ws.paths.has_downloads.touch()
    npm.collect(ws, runner)  # Keep npm's downloads now, before an agent can damage them.
