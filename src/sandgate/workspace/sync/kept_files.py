"""Copies the sandbox's ignored files to the host before they are destroyed.

Files that `setup` or `copy` would make again need no copy.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.git.commands import InsideGit, as_fields
from sandgate.workspace import disk_space, plain_copies
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report

_ARCHIVE = ["tar", "-c", "--hard-dereference", "--null", "--verbatim-files-from", "-T", "-"]


class _MadeBySetup(Struct):
    stamps: dict[str, str] = {}


def new_folder(ws: Workspace) -> Path:
    ws.kept_files.mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=ws.kept_files))


def copy_out(ws: Workspace, inside: InsideGit, paths: Sequence[str]) -> Path:
    """Copy `paths` from the sandbox to a new folder on the host, and return that folder."""
    with tempfile.TemporaryFile(dir=ws.clone.parent) as stream:
        result = inside.runner.run(
            _ARCHIVE, stdin=as_fields(paths), stdout=stream, limit=plain_copies.MAX_BYTES
        )
        stream.flush()
        # Tar exits with 1 if a file changed while it was read, which is no failure here.
        problem = result.message if result.code > 1 else ""
        if not disk_space.has_room(ws.clone.parent, os.fstat(stream.fileno()).st_size):
            problem = "this disk has no room for them"
        if problem:
            raise SandgateError(
                f"cannot keep a copy of the sandbox's ignored files: {problem}",
                f"deal with them in `sandgate shell{ws.flag}`",
            )
        folder = new_folder(ws)
        plain_copies.unpack(stream, folder)
    return folder


def take_out(ws: Workspace, inside: InsideGit, paths: Sequence[str]) -> Path:
    """Like `copy_out`, and then delete `paths` from the sandbox."""
    folder = copy_out(ws, inside, paths)
    inside.shell("xargs -0r rm -rf --", stdin=as_fields(paths))
    return folder


def not_made_by_setup(ws: Workspace, stamps: Mapping[str, str]) -> list[str]:
    """The ignored files in `stamps` that `setup` or `copy` would not bring back as they are."""
    made = storage.read_unless_damaged(ws.paths.made_by_setup, _MadeBySetup) or _MadeBySetup()
    return sorted(path for path, stamp in stamps.items() if made.stamps.get(path) != stamp)


@contextmanager
def made_by_setup(ws: Workspace, inside: InsideGit) -> Iterator[None]:
    """Record the ignored files that the `with` block makes or changes in the sandbox.

    They can be made again, so they need no copy until somebody changes them.
    """
    if ws.scratch:
        yield
        return
    not_remakeable = set(not_made_by_setup(ws, agent_report.ignored_files(ws, inside)))
    yield
    after = agent_report.ignored_files(ws, inside)
    made = {path: stamp for path, stamp in after.items() if path not in not_remakeable}
    storage.write(ws.paths.made_by_setup, _MadeBySetup(made))
