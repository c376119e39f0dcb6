"""Makes a workspace's damaged record again, from what its folders show. No git runs in them."""

from __future__ import annotations

import re
from pathlib import Path

from sandgate.base import storage
from sandgate.base.filetree import git_dir
from sandgate.base.filetree.folder import Folder
from sandgate.base.paths import Home
from sandgate.config.endpoint import Endpoint
from sandgate.git import refs
from sandgate.workspace import lookup
from sandgate.workspace.history import HistoryRecord
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.original import Original


def name_in(home: Home, original: Path, slug: str) -> str | None:
    """The name of the workspace with this slug, or None if it is not one of this project's."""
    first = lookup.slug_for(home, original, DEFAULT)
    if slug == first:
        return DEFAULT
    return slug.removeprefix(f"{first}-") if slug.startswith(f"{first}-") else None


def _base(listing: git_dir.RefListing, history: HistoryRecord) -> str:
    """Guess the base branch, from the clone's origin/ ref at the latest tip that it was given."""
    given = {
        name.removeprefix(refs.ORIGIN): tip
        for name, tip in listing.refs.items()
        if name.startswith(refs.ORIGIN) and refs.is_name(name)
    }
    current = [name for name, tip in given.items() if [tip] == history.seen[-1:]]
    others = [name for name in current if name != history.default_branch]
    return next(
        iter([*others, *current, *given]), listing.head.removeprefix(f"ref: {refs.HEADS}") or "main"
    )


def repair_record(
    home: Home, slug: str, original: Path | None, work_dir: Path, engine: Endpoint
) -> Workspace:
    """Write a new record for the workspace, and keep a copy of the damaged one.

    If `original` is None, the workspace is treated as one whose original has gone.
    """
    paths, clone = home.workspace(slug), work_dir.resolve() / slug
    history = storage.read_unless_damaged(paths.transfer_history, HistoryRecord) or HistoryRecord()
    base = _base(git_dir.read(Folder(clone / ".git")), history)
    named = re.search(r"-[0-9a-f]{6}-(.+)", slug)
    name = name_in(home, original, slug) if original else named and named[1]
    ws = Workspace(
        home=home,
        slug=slug,
        name=name or DEFAULT,
        original=original or paths.folder / "unknown",
        clone=clone,
        base=base,
        form="shared" if paths.shared_git_dir.exists() else "mirrored",
        created=paths.folder.stat().st_mtime,
        object_format="sha256" if any(len(tip) == 64 for tip in history.seen) else "sha1",
        detached=bool(original and base.startswith("agent/") and not Original(original).tip(base)),
        engine=engine if paths.start_facts.exists() else None,
    )
    paths.damaged_record.write_bytes(paths.record.read_bytes())
    ws.write(paths.record)
    return ws
