"""Writes harmless text copies of the agent's files that cannot go to their paths in the clone."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from sandgate.base import logs
from sandgate.base.text import printable
from sandgate.git import objects
from sandgate.git.objects import LINK, TreeEntry
from sandgate.workspace.hazards import REVIEW_FOLDER, inert_name
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.state import UnsyncedReason

_MOST_COPIES, _LARGEST_COPY = 200, 8 * 1024**2
_README, _COPY_PATTERN = "README.txt", "*." + "[0-9a-f]" * 8 + ".txt"
_HEADING = """\
These are the agent's versions of files that Sandgate has not put in their places in this clone.
They are part of its work, and a push carries those that are committed. Editing a copy does nothing.

"""
REASONS = {
    UnsyncedReason.CONFLICT: "you and the agent have changed the same lines",
    UnsyncedReason.SETTINGS: "an editor, a shell or an agent would act on it when you open the clone",
    UnsyncedReason.GIT_DIR: "git would obey it when you run git in that folder",
    UnsyncedReason.LINK: "it is a link that leaves the tree",
    UnsyncedReason.CLASH: "this disk cannot tell its name from another",
    UnsyncedReason.BLOCKED_IN_CLONE: "a file of yours is in the way, or this disk cannot hold it",
}


def is_review_copy(path: str) -> bool:
    """Whether Sandgate wrote this path in the review folder, rather than the user."""
    folder, _, name = path.partition("/")
    return folder == REVIEW_FOLDER and (
        name in (_README, ".gitignore") or fnmatchcase(name, _COPY_PATTERN)
    )


def _line(path: str, why: UnsyncedReason, version: TreeEntry | None) -> str:
    copy = "The agent has deleted it."
    if version:
        kind = "link's target" if version.mode == LINK else "version"
        copy = f"The agent's {kind} ({version.id[:10]}) is in {inert_name(path)}"
    return f"{printable(path)}: {REASONS[why]}.\n    {copy}\n"


def update(repo: AgentRepo, apart: Mapping[str, UnsyncedReason]) -> None:
    folder, git = repo.ws.clone / REVIEW_FOLDER, repo.git
    paths = sorted(path for path, why in apart.items() if why in REASONS)
    if folder.is_symlink() or (not paths and not (folder / _README).exists()):
        return
    versions = objects.entries_at(git, repo.state.files.sample.tree, paths[:_MOST_COPIES])
    lines = [_line(path, apart[path], versions.get(path)) for path in paths[:_MOST_COPIES]]
    if len(paths) > _MOST_COPIES:
        lines.append("There are more. `sandgate diff` shows them all.\n")
    listing = os.fsencode(_HEADING + "".join(lines))
    with suppress(FileNotFoundError):
        if (folder / _README).read_bytes() == listing:
            return
    for copy in folder.glob(_COPY_PATTERN):
        copy.unlink()
    if not paths:
        for name in (".gitignore", _README):
            (folder / name).unlink(missing_ok=True)
        # The folder stays if the user has put a file of their own in it.
        with logs.ignoring(OSError):
            folder.rmdir()
        return
    folder.mkdir(exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    sizes = objects.measure(git, (version.id for version in versions.values()))
    small = {blob for blob, (_, size) in sizes.items() if size <= _LARGEST_COPY}
    contents = dict(objects.contents(git, small))
    for path, version in versions.items():
        too_large = b"This file is too large to show here. `sandgate diff` has it.\n"
        (folder / inert_name(path)).write_bytes(contents.get(version.id, too_large))
    (folder / _README).write_bytes(listing)
