"""The package managers' caches, as `setup` left them in a sandbox that nothing else had run in.

The archive is never opened on the host.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from sandgate import process
from sandgate.git.commands import Runner
from sandgate.workspace.model import Workspace

MAX_BYTES = 2 * 1024**3


def _archive(ws: Workspace) -> Path:
    return ws.home.downloads_of(ws.original) / "caches.tar"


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
    if _archive(ws).exists():
        with _archive(ws).open("rb") as archive:
            unpack(runner, archive)


def count_files(runner: Runner, folders: Sequence[str]) -> int:
    return in_home(runner, 'find "$@" -type f -printf .', *folders).out.count(b".")


def keep(ws: Workspace, runner: Runner, folders: Sequence[str]) -> None:
    """`folders` are relative to the home. Past the limit, the next workspace starts afresh."""
    archive = _archive(ws)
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
