"""Shares the package managers' caches between a project's workspaces, as a tar archive.

The archive is made after `setup`, and only from a sandbox in which no agent or command had run. It
is never opened on the host.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from sandgate.base import process
from sandgate.base.container_paths import HOME, PROGRAMS, PYTHON
from sandgate.git import objects, refs
from sandgate.git.commands import HostGit, Runner
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

MAX_BYTES = 2 * 1024**3
_MOST_KEPT = 2


def _archives(ws: Workspace) -> list[Path]:
    """The project's archives, newest first. Each is named after the commit at which `setup` ran."""
    found = []
    for path in ws.home.downloads_of(ws.original).glob("caches-*.tar"):
        with suppress(FileNotFoundError):
            found.append((path.stat().st_mtime, path))
    return [path for _, path in sorted(found, reverse=True)]


def _is_still_trusted(git: HostGit, commit: str, tip: str) -> bool:
    """Whether an archive made at `commit` can be trusted when the base branch is at `tip`.

    The branch must contain `commit`, and may only have added files since. A file that has been
    changed or removed may have been one that tampered with a download.
    """
    if not refs.is_id(commit) or not objects.contains(git, tip, commit):
        return False
    return not any(change.old for change in objects.changes(git, commit, tip))


def in_home(
    runner: Runner,
    script: str,
    *args: str,
    stdin: process.Input = b"",
    stdout: IO[bytes] | None = None,
) -> process.Result:
    argv = ["sh", "-c", f"cd && {script}", "sh", *args]
    return runner.run(argv, stdin=stdin, stdout=stdout, limit=MAX_BYTES)


def unpack(runner: Runner, archive: IO[bytes]) -> None:
    """Unpack an archive into the sandbox's home.

    A failure is ignored, since the package manager downloads whatever is missing.
    """
    size = os.fstat(archive.fileno()).st_size
    runner.run([PYTHON, "-IS", f"{PROGRAMS}/unpack.py", HOME, str(size), "keep"], stdin=archive)


def give(ws: Workspace, runner: Runner) -> None:
    original = Original.of(ws)
    tip = original.tip(ws.base)
    for path in _archives(ws):
        if tip and _is_still_trusted(original.git, path.stem.removeprefix("caches-"), tip):
            with suppress(FileNotFoundError), path.open("rb") as archive:
                unpack(runner, archive)
                return


def count_files(runner: Runner, folders: Sequence[str]) -> int:
    return in_home(runner, 'find "$@" -type f -printf .', *folders).out.count(b".")


def keep(ws: Workspace, runner: Runner, folders: Sequence[str]) -> None:
    """Archive the caches in `folders`, which are relative to the sandbox's home.

    Caches larger than `MAX_BYTES` are not kept, so the next workspace downloads afresh.
    """
    history = TransferHistory.load(ws)
    if not history.seen or clone_git(ws).resolve("HEAD") != history.seen[-1]:
        return
    archive = ws.home.downloads_of(ws.original) / f"caches-{history.true_id(history.seen[-1])}.tar"
    for other in _archives(ws)[_MOST_KEPT - 1 :]:
        other.unlink(missing_ok=True)
    draft = ws.home.make(archive.parent) / f"draft-{os.getpid()}"
    try:
        with draft.open("wb") as file:
            result = in_home(runner, 'tar -c --ignore-failed-read -- "$@"', *folders, stdout=file)
        if not result.code:
            draft.replace(archive)
    except process.TooMuchOutput:
        archive.unlink(missing_ok=True)
    finally:
        draft.unlink(missing_ok=True)
