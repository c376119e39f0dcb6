"""Tells, without git or a lock, whether a workspace's commits may have changed."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base import logs
from sandgate.base.filetree.folder import Folder
from sandgate.base.paths import digest
from sandgate.git import refs
from sandgate.git.layout import git_dirs
from sandgate.workspace.model import Workspace


def of_file(file: Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _of_branch(git_dir: Path, ref: str) -> list[object]:
    names = ["packed-refs", "reftable/tables.list", *([ref] if refs.is_name(ref) else [])]
    return [of_file(git_dir / name) for name in names]


def _of_head(git_dir: Path) -> list[object]:
    head = ""
    with logs.ignoring(OSError):
        head = Folder(git_dir).read("HEAD").strip()
    return [head, *_of_branch(git_dir, head.removeprefix("ref: "))]


def of_base(ws: Workspace) -> str:
    own, common = git_dirs(ws.original)
    parts = [_of_head(own) if ws.detached else None, _of_branch(common, refs.HEADS + ws.base)]
    return digest(repr(parts), 16)


def of_own_commits(ws: Workspace) -> str:
    """A stamp that changes when the clone's HEAD moves, and at a push or a pull."""
    parts = [_of_head(ws.git_dir), of_file(ws.paths.transfer_history), of_file(ws.paths.record)]
    return digest(repr(parts), 16)


def of_commits(ws: Workspace) -> str:
    return of_own_commits(ws) + of_base(ws)
