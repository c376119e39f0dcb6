"""A git dir's refs, read as plain data. No git runs, so a broken or hostile one can be read too."""

from __future__ import annotations

import itertools
import stat
from typing import NamedTuple

from sandgate.base.filetree.folder import Folder

MAX_ENTRIES = 30_000
_MAX_PACKED = 64 * 1024**2
_MAX_STASH_LOG = 16 * 1024**2


class RefListing(NamedTuple):
    """Nothing here has been checked: a name or an id may be any text."""

    entries: list[str]
    head: str
    refs: dict[str, str]
    stashes: list[str]  # Newest first.
    worktree_heads: list[str]
    # The branch that an unfinished rebase will move. If the rebase began on a detached HEAD, this
    # is the commit that it began from.
    rebasing: str
    last_head: str  # Where the reflog last saw HEAD.
    overflowed: bool

    @property
    def commit(self) -> str:
        """The id of the commit that HEAD points to, or "" if its branch does not exist."""
        if self.head.startswith("ref: "):
            return self.refs.get(self.head.removeprefix("ref: "), "")
        return self.head


def _reflog_ids(reflog: str) -> list[str]:
    return [row.split(" ")[1] for row in reversed(reflog.split("\n")) if " " in row]


def _rebasing(git_dir: Folder) -> str:
    for folder in ("rebase-merge", "rebase-apply"):
        name = git_dir.read(f"{folder}/head-name").strip()
        if name.startswith("refs/"):
            return name
        if name:  # The rebase began on a detached HEAD, so no ref holds the commits.
            return git_dir.read(f"{folder}/orig-head").strip()
    return ""


def read(git_dir: Folder) -> RefListing:
    """Lists the git dir's refs. Raises PermissionError if part of the git dir is unreadable."""
    # Loose refs are read first. `git pack-refs` writes the packed file before it deletes the loose
    # refs, so in this order no ref is missed while it runs.
    found = list(itertools.islice(git_dir.walk("refs"), MAX_ENTRIES))
    loose = {}
    for name, status in found:
        if stat.S_ISREG(status.st_mode) and (file := git_dir.open(name)):
            with file:
                loose[name] = file.read(100).decode(errors="replace").strip()
    packed_text = git_dir.read("packed-refs", _MAX_PACKED)
    rows = (row.partition(" ") for row in packed_text.split("\n"))
    packed = {name: tip for tip, _, name in rows if name.startswith("refs/")}
    worktrees = git_dir.names("worktrees")[:MAX_ENTRIES]
    return RefListing(
        entries=git_dir.names()[:MAX_ENTRIES],
        head=git_dir.read("HEAD").strip("\n"),
        refs=packed | loose,
        stashes=_reflog_ids(git_dir.read("logs/refs/stash", _MAX_STASH_LOG)),
        worktree_heads=[git_dir.read(f"worktrees/{name}/HEAD").strip() for name in worktrees],
        rebasing=_rebasing(git_dir),
        last_head=next(iter(_reflog_ids(git_dir.read_end("logs/HEAD"))), ""),
        overflowed=len(found) == MAX_ENTRIES or len(packed_text) == _MAX_PACKED,
    )
