"""The `setup` command, which runs once for each workspace, and the downloads that it leaves."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.report import Reporter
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


def is_due(ws: Workspace, command: str) -> bool:
    done = storage.read_unless_damaged(ws.paths.setup_done, _SetupDone)
    return bool(command) and done != _SetupDone(command)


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
        storage.write(ws.paths.setup_done, _SetupDone(command))
    if not code and is_untouched and caches.count_files(runner, folders) != files_before:
        with reporter.progress("Keeping the downloads for this project's other workspaces"):
            caches.keep(ws, runner, folders)
        ws.paths.has_downloads.touch()
    npm.collect(ws, runner)  # Keep npm's downloads now, before an agent can damage them.
