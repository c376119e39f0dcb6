"""A workspace's checkpoints, and their objects. Callers that add one hold the workspace's lock.

The objects are kept as packs in a folder of their own, which holds everything that the original's
history lacks. So neither the user's `gc` nor the loss of the clone destroys a checkpoint.
"""

from __future__ import annotations

import bisect
import os
from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from sandgate.base import logs, storage
from sandgate.base.errors import UsageError
from sandgate.git import lfs, objects, packs, refs
from sandgate.git.commands import GitError, HostGit, quote_path
from sandgate.workspace.checkpoints import thinning
from sandgate.workspace.checkpoints.thinning import Cause, Checkpoint
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace

__all__ = ["Cause", "Checkpoint", "Checkpoints"]

MAX_BYTES = 2 * 1024**3
_WORTH_REPACKING = 16 * 1024**2
_MAX_LABEL = 200
USERS_CAUSES = ("edit", "staged")
# When two checkpoints in a row have the same files, they become one, with the cause of the higher
# rank, which tells the user more.
_CAUSE_RANKS: dict[Cause, int] = {
    "change": 0,
    "command": 1,
    "tool": 1,
    "start": 1,
    "prompt": 2,
    "rewind": 2,
}


class _Record(Struct):
    checkpoints: list[Checkpoint] = []  # Oldest first.
    last_id: int = 0
    history: str | None = None  # The tip of the base branch when objects were last added.
    packed_size: int = 0  # The size of the objects just after unneeded ones were last dropped.


def _with_trees(checkpoints: Iterable[Checkpoint]) -> list[str]:
    return [name for each in checkpoints for name in (each.commit, each.tree)]


class Checkpoints:
    def __init__(self, ws: Workspace) -> None:
        self._ws, self._folder = ws, ws.paths.checkpoint_objects
        self._lfs = lfs.folder_of(self._folder)
        self._record = storage.read_unless_damaged(ws.paths.checkpoints, _Record) or _Record()

    @property
    def newest_first(self) -> list[Checkpoint]:
        return self._record.checkpoints[::-1]

    def find(self, name: str) -> Checkpoint:
        found = next((each for each in self._record.checkpoints if each.id == name), None)
        if not found:
            hint = f"`sandgate rewind{self._ws.flag} --list` shows those that are kept"
            raise UsageError(f"this workspace has no checkpoint '{name}'", hint)
        return found

    def at_time(self, at: float) -> Checkpoint | None:
        """The agent's files as they were then, or else as early as they are known."""
        kept = [each for each in self._record.checkpoints if each.cause not in USERS_CAUSES]
        return next((each for each in reversed(kept) if each.at <= at), kept[0] if kept else None)

    def copy_to_clone(self, commit: str) -> None:
        """Copy a checkpoint's objects into the clone. Fails if any that it needs is missing."""
        git = clone_git(self._ws)
        present = objects.existing(git, ["HEAD", "HEAD^{tree}"])
        wanted = objects.revisions([commit], [*present, *self._given_revisions(git)])
        packs.pack_into(git, self._folder, git.git_dir / "objects", wanted)
        if self._lfs.exists():
            lfs.copy_between(lfs.referenced(git, wanted), [self._lfs], lfs.folder_of(git.git_dir))

    def _given_revisions(self, git: HostGit) -> list[str]:
        """The base branch's tip and its tree.

        Their objects come from the original, so the checkpoints need no copy of them.
        """
        tip = git.resolve(self._ws.origin)
        return [tip, f"{tip}^{{tree}}"] if tip else []

    def _save(self) -> None:
        storage.write(self._ws.paths.checkpoints, self._record)

    def _keep_objects(self, git: HostGit, commit: str, before: Sequence[Checkpoint]) -> None:
        (self._folder / "pack").mkdir(parents=True, exist_ok=True)
        here = git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quote_path(self._folder))
        held = objects.existing(here, _with_trees(before))
        history, earlier = self._given_revisions(git), self._record.history
        if earlier and history and not objects.contains(git, history[0], earlier):
            # The base branch was rewritten. Repack, to copy in the old history that earlier
            # checkpoints still need.
            with logs.ignoring(GitError):
                self._repack(git)
        self._record.history = next(iter(history), None)
        wanted = objects.revisions([commit], [*held, *history])
        packs.pack_into(git, git.git_dir / "objects", self._folder, wanted)
        if (large := lfs.folder_of(git.git_dir)).exists():
            lfs.copy_between(lfs.referenced(here, wanted), [large], self._lfs)

    def add(self, commit: str, head: str, cause: Cause, label: str, at: float) -> None:
        """Keep `commit`, which must be in the clone, as a checkpoint.

        `head` is the branch that was checked out, if one was.
        """
        if self._ws.scratch:
            return
        git, record = clone_git(self._ws), self._record
        (made,) = objects.commits_by_id(git, [commit])
        parent, branch = next(iter(made.parents), None), head if refs.is_name(head) else ""
        place = bisect.bisect([each.at for each in record.checkpoints], at)
        before = record.checkpoints[max(0, place - 1) : place]
        same = [c for c in before if (c.tree, c.parent, c.branch) == (made.tree, parent, branch)]
        if same and cause in ("change", "command") and same[0].cause not in ("change", cause):
            return
        # Among several repositories, a checkpoint also stands for the others' files at its time. So
        # none moves to a later time, and each prompt and rewind gets its own.
        is_in_group = bool(self._ws.lead or self._ws.members)
        if same and is_in_group and cause in ("command", "tool") and same[0].cause != "change":
            return
        if (
            same
            and (not is_in_group or cause == "change")
            and cause in _CAUSE_RANKS
            and same[0].cause in _CAUSE_RANKS
            and same[0].cause != "start"
        ):
            if _CAUSE_RANKS[cause] < _CAUSE_RANKS[same[0].cause] or cause == "change":
                return
            changed = structs.replace(same[0], at=at, cause=cause, label=label[:_MAX_LABEL])
            record.checkpoints[place - 1] = changed
        else:
            self._keep_objects(git, commit, before)
            record.last_id += 1
            about = (str(record.last_id), at, cause, label[:_MAX_LABEL])
            record.checkpoints.insert(place, Checkpoint(*about, commit, made.tree, parent, branch))
            record.checkpoints = thinning.by_age(record.checkpoints, at)
        self._save()

    def detach_from_history(self) -> None:
        """Stop the existing checkpoints from moving HEAD, since the sandbox gets another history.

        Putting back an old HEAD would bring the old history in again.
        """
        record = self._record
        record.checkpoints = [structs.replace(each, branch=None) for each in record.checkpoints]
        self._save()

    def _size(self) -> int:
        files = (*packs.listed(self._folder), *self._lfs.glob("??/??/*"))
        return sum(file.stat().st_size for file in files)

    def _repack(self, git: HostGit) -> None:
        own = git.using(
            GIT_OBJECT_DIRECTORY=str(self._folder),
            GIT_ALTERNATE_OBJECT_DIRECTORIES=quote_path(git.git_dir / "objects"),
        )
        old = packs.listed(self._folder)
        wanted = objects.revisions(
            {c.commit for c in self._record.checkpoints}, self._given_revisions(git)
        )
        options = ("-q", "--revs", "--delta-base-offset", os.path.join(self._folder, "pack/pack"))
        made = own.text("pack-objects", *options, stdin=wanted)
        packs.remove(pack for pack in old if pack.stem.removeprefix("pack-") not in made.split())
        needed = lfs.referenced(own, wanted) if self._lfs.exists() else set()
        for file in self._lfs.glob("??/??/*"):
            if file.name not in needed:
                file.unlink()

    def tidy(self) -> None:
        """Drop unneeded objects, and then old checkpoints if the rest exceeds `MAX_BYTES`.

        A repack takes time in proportion to all the objects, so it waits until their size has
        doubled, or sooner near the limit.
        """
        git, record = clone_git(self._ws), self._record
        packs.merge_small(git, self._folder)
        most = min(2 * record.packed_size, max(MAX_BYTES, record.packed_size * 5 // 4))
        if self._size() <= most + _WORTH_REPACKING:
            return
        self._repack(git)
        while self._size() > MAX_BYTES:
            fewer = thinning.by_size(record.checkpoints)
            if fewer == record.checkpoints:
                break
            record.checkpoints = fewer
            self._save()
            self._repack(git)
        record.packed_size = self._size()
        self._save()
