"""Keeps a copy of the ignored files that matter, before a volume or a clone is destroyed."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from sandgate.base.errors import SandgateError
from sandgate.base.filetree import ignored, writing
from sandgate.base.report import Reporter
from sandgate.base.text import some
from sandgate.git.commands import InsideGit
from sandgate.sandbox.client import entry, locking
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report, kept_files, review_copies, shown, state
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync


def _tell(reporter: Reporter, whose: str, paths: list[str], folder: Path) -> None:
    reporter.note(f"{folder} has a copy of {whose} ignored files: {some(paths)}")


def _may_have_any(ws: Workspace) -> bool:
    with locking.locked(ws) as running:
        now = sync(ws, running, thorough=True).state if running else state.read(ws)
    if isinstance(now.volume, state.Unfilled):
        return now.volume.obsolete is not None
    stamps = now.survey.ignored
    return stamps is None or bool(kept_files.not_made_by_setup(ws, stamps))


def keep_from_sandbox(ws: Workspace, reporter: Reporter) -> None:
    """It starts the sandbox for a moment, if that has any. Callers do not hold the start lock."""
    if ws.scratch or not ws.engine or not _may_have_any(ws):
        return
    try:
        with entry.enter(ws, reporter, Purpose.LOOK) as session:
            inside = InsideGit(session.control, ws.flag)
            paths = kept_files.not_made_by_setup(ws, agent_report.ignored_files(ws, inside))
            if paths:
                _tell(reporter, "the sandbox's", paths, kept_files.copy_out(ws, inside, paths))
            session.leave()
    except SandgateError as error:
        raise SandgateError(
            f"the sandbox may hold ignored files that matter: {error.cause}",
            "repair that, or pass --discard-work",
        ) from None


def keep_from_clone(ws: Workspace, reporter: Reporter) -> None:
    """The user's own. They are moved, so the clone must be about to go."""
    repo = AgentRepo(ws, None)
    copies = shown.copies(repo)

    def is_ours(path: str) -> bool:
        if path in copies:
            file = str(ws.clone / path)
            return writing.blob_id(file, os.lstat(file), len(copies[path])) == copies[path]
        return review_copies.is_one(path)

    found = ignored.that_matter(repo.git.attempt, str(ws.clone))
    paths = sorted(path for path, _ in found if not is_ours(path))
    if not paths:
        return
    folder = kept_files.new_folder(ws)
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(ws.clone / path, folder / path)
    _tell(reporter, "the clone's", paths, folder)
