"""What has crossed between the original and the sandbox, and under which ids."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Struct

from sandgate import storage
from sandgate.git import objects, ref_store, refs
from sandgate.git.combine import Conflict, Settled, merge_trees
from sandgate.git.commands import HostGit, quote_path
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge


class Push(Struct, frozen=True):
    branch: str
    before: str | None  # The branch's tip; None if the push made the branch.
    start: str | None  # What the change was measured from.
    after: str
    source: str | None  # The sandbox commit that landed with all its ancestors, if any.
    picked: list[str]  # Sandbox commits that landed alone.
    staged: bool  # Left in the index for the user to commit.
    seen: list[str]  # The history's `seen` at the time, for undo.


@dataclass
class HistoryRecord:
    # Tips of the base branch that the sandbox has had, as sandbox commits. The last is current.
    seen: list[str] = field(default_factory=list)
    pushes: list[Push] = field(default_factory=list)
    # A push that was about to land. Whether it did is read from the original.
    pending: Push | None = None
    hide: list[str] = field(default_factory=list)
    warned: list[str] = field(default_factory=list)
    # With snapshots: those made, oldest first, and the true commit for each sandbox commit.
    uses_snapshots: bool = False
    snapshots: list[str] = field(default_factory=list)
    true: dict[str, str] = field(default_factory=dict)


class TransferHistory(HistoryRecord):
    def __init__(self, ws: Workspace) -> None:
        stored = storage.read_or_default(ws.paths.transfer_history, HistoryRecord)
        super().__init__(**vars(stored))
        self._ws = ws
        self._archive = ws.paths.pushed_objects

    def save(self) -> None:
        storage.write(self._ws.paths.transfer_history, self)

    def is_about(self, original: Original) -> bool:
        """Whether this repository has the history that the workspace was given."""
        return bool(objects.existing(original.git, map(self.true_id, self.seen)))

    def archive(self, source: HostGit, landing: bytes) -> None:
        """Keep a copy of what a push lands, for undo and to tell later whether it was taken up.

        No ref in the original need hold it: it may be staged, or on a branch that is then deleted.
        """
        (self._archive / "pack").mkdir(parents=True, exist_ok=True)
        objects.pack_into(source, source.git_dir / "objects", self._archive, landing)

    def with_archive(self, original: Original) -> HostGit:
        """The original's git, which also sees what its `gc` may have dropped of past pushes."""
        if not self._archive.exists():
            return original.git
        return original.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quote_path(self._archive))

    def true_id(self, commit: str) -> str:
        return self.true.get(commit, commit)

    def resolve_pending(self, original: Original) -> None:
        """Record the push that was under way, if it landed."""
        if not self.pending:
            return
        push, self.pending = self.pending, None
        if push.staged:
            landed = not original.git.attempt("cat-file", "-e", push.after).code and not (
                {change.path for change in objects.changes(original.git, push.start, push.after)}
                & set(
                    original.git.fields("diff-index", "--cached", "-z", "--name-only", push.after)
                )
            )
        else:
            tip = original.tip(push.branch)
            landed = bool(tip and objects.contains(original.git, tip, push.after))
        if landed:
            self.pushes.append(push)
        self.save()

    def landed_on(self, original: Original, branch: str, tip: str | None) -> list[Push]:
        """The pushes whose work `branch` has received, in whatever shape it now has."""
        return [
            push
            for push in self.pushes
            if (push.branch == branch and not push.staged)
            or (tip and self._absorbed(original, push, tip))
        ]

    def settled(self, original: Original, branch: str, tip: str | None) -> Settled:
        landed = self.landed_on(original, branch, tip)
        sources = [push.source for push in landed if push.source]
        replaced = (
            ref_store.all_refs(clone_git(self._ws), refs.REPLACED).values() if sources else ()
        )
        return Settled(
            [*(self.seen if branch == self._ws.base else ()), *sources],
            {commit for push in landed for commit in push.picked},
            [source for source in sources if source in replaced],
        )

    def surviving(self, original: Original) -> list[Push]:
        """The pushes whose work the original still has, as opposed to having thrown it away."""
        self.resolve_pending(original)

        def survives(push: Push) -> bool:
            own = original.tip(push.branch)
            if own and not push.staged and self._absorbed(original, push, own, amended=True):
                return True
            ends = {own, original.tip(self._ws.base), original.git.resolve("HEAD")}
            return any(self._absorbed(original, push, end) for end in ends if end)

        return list(filter(survives, self.pushes))

    def _absorbed(self, original: Original, push: Push, tip: str, *, amended: bool = False) -> bool:
        """Whether later commits took the push's changes up, as a squash or a manual commit does.

        They must touch every path that it changed. That is enough if the push itself may have been
        `amended`; staged work may have been edited in part; anything else must be there whole.
        """
        if objects.contains(original.git, tip, push.after):
            return True
        git, ends = self.with_archive(original), {push.after, push.start or push.after}
        if len(objects.existing(git, ends)) < len(ends):
            return False
        pushed = {(c.path, c.new) for c in objects.changes(git, push.start, push.after)}
        since = [commit.id for commit in objects.commits(git, [tip], filter(None, [push.start]))]
        made = {(change.path, change.new) for change in objects.changes_in(git, since)}
        if not {path for path, _ in pushed} <= {path for path, _ in made}:
            return False
        if amended or (pushed and pushed <= made) or (push.staged and pushed & made):
            return True
        # A squash onto a base that had moved gives other content, to which the push adds nothing.
        archive = [self._archive] if self._archive.exists() else []
        with bridge(self._ws, original, *archive) as scratch, suppress(Conflict):
            return bool(pushed) and merge_trees(scratch, tip, push.after) == objects.tree_of(
                git, tip
            )
        return False
