"""Keeps a copy of the ignored files that matter, before a volume or a clone is destroyed."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from sandgate.base.errors import SandgateError
from sandgate.base.filetree import ignored, writing
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.git.commands import InsideGit
from sandgate.sandbox.client import entry, locking
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report, kept_files, review_copies, shown, state
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync


def _report_copy(reporter: Reporter, whose: str, paths: list[str], folder: Path) -> None:
    reporter.note(f"{folder} has a copy of {whose} ignored files: {list_briefly(paths)}")


def _may_have_ignored_files(ws: Workspace) -> bool:
    with locking.locked(ws) as running:
        now = sync(ws, running, thorough=True).state if running else state.read(ws)
    if isinstance(now.volume, state.Unfilled):
        return now.volume.obsolete is not None
    stamps = now.survey.ignored
    return stamps is None or bool(kept_files.not_made_by_setup(ws, stamps))


def keep_from_sandbox(ws: Workspace, reporter: Reporter) -> None:
    """Copy out the sandbox's ignored files that matter, starting the sandbox if it may have any.

    The caller must not hold the start lock, which starting a sandbox takes.
    """
    if ws.scratch or not ws.engine or not _may_have_ignored_files(ws):
        return
    try:
        with entry.enter(ws, reporter, Purpose.LOOK) as session:
            inside = InsideGit(session.control, ws.flag)
            paths = kept_files.not_made_by_setup(ws, agent_report.ignored_files(ws, inside))
            if paths:
                _report_copy(
                    reporter, "the sandbox's", paths, kept_files.copy_out(ws, inside, paths)
                )
            session.leave()
    except SandgateError as error:
        raise SandgateError(
            f"the sandbox may hold ignored files that matter: {error.cause}",
            "repair that, or pass --discard-work",
        ) from None


def keep_from_clone(ws: Workspace, reporter: Reporter) -> None:
    """Save the user's own ignored files from the clone, leaving out those that Sandgate wrote.

    The files are moved, not copied, so call this only just before the clone is removed.
    """
    repo = AgentRepo(ws, None)
    copies = shown.copies(repo)

    def was_written_by_sandgate(path: str) -> bool:
        if path in copies:
            file = str(ws.clone / path)
            return writing.blob_id(file, os.lstat(file), len(copies[path])) == copies[path]
        return review_copies.is_review_copy(path)

    found = ignored.possible_work(repo.git.attempt, str(ws.clone))
    paths = sorted(path for path, _ in found if not was_written_by_sandgate(path))
    if not paths:
        return
    folder = kept_files.new_folder(ws)
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(ws.clone / path, folder / path)
    _report_copy(reporter, "the clone's", paths, folder)
