"""The package managers' caches, as `setup` left them in a sandbox that nothing else had run in.

The archive is never opened on the host.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from sandgate import process
from sandgate.git.commands import Runner
from sandgate.paths import digest
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

MAX_BYTES = 2 * 1024**3


def _archive(ws: Workspace, branch: str) -> Path:
    """One for each base, since another branch may hold an agent's work that was never accepted."""
    return ws.home.downloads_of(ws.original) / f"caches-{digest(branch, 16)}.tar"


def _archives_for(ws: Workspace) -> list[Path]:
    default = Original.of(ws).default_branch()
    return [_archive(ws, branch) for branch in (ws.base, *(default[:1] if default else ()))]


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
    """What fails to arrive is only downloaded again."""
    in_home(runner, "tar -x --no-same-owner --skip-old-files", stdin=archive)


def give(ws: Workspace, runner: Runner) -> None:
    for path in _archives_for(ws):
        with suppress(FileNotFoundError), path.open("rb") as archive:
            unpack(runner, archive)
            return


def count_files(runner: Runner, folders: Sequence[str]) -> int:
    return in_home(runner, 'find "$@" -type f -printf .', *folders).out.count(b".")


def keep(ws: Workspace, runner: Runner, folders: Sequence[str]) -> None:
    """`folders` are relative to the home. Past the limit, the next workspace starts afresh."""
    archive, *_ = in_use = _archives_for(ws)
    for other in {*archive.parent.glob("caches-*")} - {*in_use}:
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
