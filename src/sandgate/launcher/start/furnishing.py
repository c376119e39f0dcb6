"""Puts in a sandbox what its project needs: shared downloads, named files, and then `setup`."""

from __future__ import annotations

from sandgate.config.schema import Settings
from sandgate.images.toolchains.registry import CACHES
from sandgate.launcher.catch_up import catch_up
from sandgate.launcher.session import Session
from sandgate.launcher.start import copies, setup
from sandgate.report import Reporter
from sandgate.workspace.downloads import caches, npm


def _give_downloads(session: Session) -> None:
    ws = session.ws
    if ws.home.downloads_of(ws.original).exists() and not ws.paths.has_downloads.exists():
        caches.give(ws, session.control)
        npm.give(ws, session.control)
        ws.paths.has_downloads.touch()


def _set_up_and_share(session: Session, command: str, reporter: Reporter, *, rescue: bool) -> None:
    ws, control = session.ws, session.control
    folders = [folder for folder in CACHES if folder != npm.CACHE or not npm.locked(ws)]
    before = caches.count_files(control, folders)
    setup.run(session, command, reporter, skippable=rescue)
    if not setup.is_due(ws, command) and caches.count_files(control, folders) != before:
        with reporter.progress("Keeping the downloads for this project's other workspaces"):
            caches.keep(ws, control, folders)
        ws.paths.has_downloads.touch()


def furnish(
    session: Session, settings: Settings, reporter: Reporter, *, rescue: bool, is_untouched: bool
) -> None:
    """Only a sandbox that `is_untouched`, by any agent or command, may add to what others get."""
    ws = session.ws
    _give_downloads(session)
    is_due = setup.is_due(ws, settings.setup)
    if (is_due or settings.copy) and not ws.scratch:
        catch_up(session, reporter)
    copies.give(session, settings, reporter)
    if is_due and is_untouched:
        _set_up_and_share(session, settings.setup, reporter, rescue=rescue)
    elif is_due:
        setup.run(session, settings.setup, reporter, skippable=rescue)
    if is_due:  # Now, while they are still intact.
        npm.collect(ws, session.control)
