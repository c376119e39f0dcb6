"""Repairs damaged records and finishes interrupted changes, before a command uses a workspace."""

from __future__ import annotations

from pathlib import Path

from sandgate.backends import registry
from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.load import load
from sandgate.sandbox.client import locking
from sandgate.workspace.lifecycle import damaged_record
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.transfer import base_change


def repair_requested_record(
    home: Home,
    unreadable: dict[str, SandgateError | OSError],
    folder: Path,
    project: Path | None,
    name: str | None,
    reporter: Reporter,
) -> None:
    """Repair a workspace's damaged record, if that is the workspace that the command asks for.

    `name` is the workspace's name, or its slug.
    """
    for slug, error in unreadable.items():
        if slug in folder.parts and not (project and damaged_record.name_in(home, project, slug)):
            raise SandgateError(
                str(error), "run `sandgate status` in the original, which repairs it"
            )
        own_name = damaged_record.name_in(home, project, slug) if project else None
        if name != slug and own_name != (name or DEFAULT):
            continue
        if not isinstance(error, storage.DamagedRecord):
            raise error
        original = project if own_name else None
        settings = load(home, original).settings
        work_dir = settings.work_dir or home.default_work_dir
        ws = damaged_record.repair_record(
            home, slug, original, work_dir, registry.current_endpoint(home, settings)
        )
        reporter.warn(
            f"{error.cause}, so it has been made again: a workspace on {ws.base},"
            f" with its clone at {ws.clone}"
        )


def finish_interrupted(ws: Workspace, reporter: Reporter) -> Workspace:
    """Upgrade an earlier release's workspace, and finish or undo a killed `pull --branch`.

    The upgrade happens as part of taking the workspace's lock.
    """
    with locking.locked(ws, reporter) as running:
        # There was no change of base, or another command was still making it and has finished.
        if not ws.paths.base_journal.exists():
            return ws.reread()
        ws = base_change.settle(ws, running)
    reporter.note(f"a change of base branch was cut short; the base is {ws.base}")
    return ws
