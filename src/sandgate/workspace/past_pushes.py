"""Finds out whether a branch of the original has the work of past pushes.

The user may have merged, rebased, squashed, cherry-picked or edited that work. Any number of pushes
is judged with the same few calls of git.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.git import objects, patches
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict, merge_trees
from sandgate.git.objects import Change, Commit
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge

_MAX_VERDICTS = 2000
_MIN_SHARE, _MIN_SHARED_LINES = 0.5, 3


class Push(Struct, frozen=True):
    branch: str
    before: str | None  # The branch's tip before the push. None if the push made the branch.
    start: str | None  # The commit that the push's changes are measured from.
    after: str
    source: str | None  # The sandbox commit that landed with all its ancestors, if any.
    picked: list[str]  # Sandbox commits that landed alone.
    staged: bool  # Left in the index for the user to commit.
    seen: list[str]  # `HistoryRecord.seen` at the time of the push, which undo puts back.
    # The workspace has since changed its base, and left this push's work on the old branch.
    is_closed: bool = False
    is_for_review: bool = False  # The push went to the branch of a pull request.
    is_inherited: bool = False  # The push was made by the workspace from which this one was forked.
    at: int = 0  # When it landed, as a Unix time. Older records lack it.
    is_of_paths: bool = False  # The user named the paths to push, and the rest went on waiting.
    # The time in nanoseconds, which the parts of a push to several repositories share.
    stamp: int = 0
    # The branch is named after a commit's subject, which the audit record must not hold.
    is_named_by_agent: bool = False

    @property
    def for_audit(self) -> dict[str, object]:
        branch = "agent/..." if self.is_named_by_agent else self.branch
        moved = {"branch": branch, "before": self.before, "after": self.after}
        return {"push": f"{self.stamp:x}", **moved, "staged": self.staged}


class PastPushes:
    def __init__(
        self,
        ws: Workspace,
        original: Original,
        git: HostGit,
        pushes: Sequence[Push],
        tips: Iterable[str],
        supposed: Sequence[Push] = (),
    ) -> None:
        """The methods may be asked only about the pushes and tips that are given here.

        `git` must see the objects of the original and of the archive of pushes. `supposed` are
        further ranges of commits to ask about as if they were pushes.
        """
        self._ws, self._original, self._git = ws, original, git
        self._real_pushes = pushes
        self._pushes, self._tips = [*pushes, *supposed], set(tips)
        self._patches: dict[str, patches.Patch] = {}
        self._ancestors_of: dict[str | None, set[str]] = {}

    @cached_property
    def _present(self) -> set[str]:
        ends = (end for push in self._pushes for end in (push.start, push.after))
        return set(objects.existing(self._git, ends))

    @cached_property
    def _graph(self) -> dict[str, Commit]:
        """The commits of all the tips and pushes, back to the common ancestor of their starts."""
        starts = {push.start for push in self._pushes}
        oldest = None
        if None not in starts and starts & self._present:
            oldest = self._git.optional("merge-base", "--octopus", *(self._present & starts))
        found = objects.commits(self._git, self._tips | self._present, filter(None, [oldest]))
        return {commit.id: commit for commit in found}

    def _ancestors(self, tip: str | None) -> set[str]:
        if tip not in self._ancestors_of:
            reached, waiting = set(), [tip] if tip else []
            while waiting:
                commit = waiting.pop()
                if commit in self._graph and commit not in reached:
                    reached.add(commit)
                    waiting += self._graph[commit].parents
            self._ancestors_of[tip] = reached
        return self._ancestors_of[tip]

    @cached_property
    def _changed_by_commit(self) -> dict[str, list[Change]]:
        commits = sorted({commit for tip in self._tips for commit in self._ancestors(tip)})
        return dict(zip(commits, objects.changes_of_each(self._git, commits), strict=True))

    @cached_property
    def _changed_by_range(self) -> dict[str, list[Change]]:
        whole = [push for push in self._pushes if {push.after, push.start} <= self._present]
        rows = [f"{push.after} {push.start}" for push in whole]
        return dict(zip(rows, objects.changes_of_each(self._git, rows), strict=True))

    def _changed_by(self, push: Push) -> list[Change]:
        if push.start:
            return self._changed_by_range[f"{push.after} {push.start}"]
        return objects.changes(self._git, None, push.after)

    def _cached_verdict(self, question: str, answer: Callable[[], bool]) -> bool:
        """Cache an answer on disk.

        This is for answers that need a trial merge, since git 2.38 needs a separate call for each
        merge.
        """
        file = self._ws.paths.merge_verdicts
        verdicts = storage.read_unless_damaged(file, dict[str, bool]) or {}
        if question not in verdicts:
            verdicts = dict(list(verdicts.items())[-_MAX_VERDICTS:]) | {question: answer()}
            storage.write(file, verdicts, durable=False)
        return verdicts[question]

    def _merged(self, commit: str, push: Push) -> str | None:
        """The tree that merging the push into `commit` gives, or None if the two conflict."""
        paths = self._ws.paths
        archive = [paths.pushed_objects] if paths.pushed_objects.exists() else []
        with bridge(self._ws, self._original, *archive) as scratch, logs.ignoring(Conflict):
            return merge_trees(scratch, commit, push.after)
        return None

    def _since(self, tip: str, push: Push) -> set[str]:
        return self._ancestors(tip) - self._ancestors(push.start)

    def _is_readable(self, push: Push) -> bool:
        return {push.after, push.start or push.after} <= self._present

    def has(self, tip: str, push: Push, *, amended: bool = False) -> bool:
        """Whether `tip` contains the push, or has all its work in other commits, such as a squash.

        Those other commits must touch every path that the push changed. With `amended`, which says
        that the user may have amended the push, that is enough. For a staged push, one file must
        also be exactly as it was pushed. Otherwise all of the push's changes must be there.
        """
        if tip == push.after or push.after in self._ancestors(tip):
            return True
        if not self._is_readable(push):
            return False
        pushed = {(change.path, change.new) for change in self._changed_by(push)}
        since = self._since(tip, push)
        made = {(c.path, c.new) for commit in since for c in self._changed_by_commit[commit]}
        if not {path for path, _ in pushed} <= {path for path, _ in made}:
            return False
        if amended or (pushed and pushed <= made) or (push.staged and pushed & made):
            return True
        # If the base had moved before the squash, the files differ from the pushed ones. The work
        # is still there if merging the push would change nothing.
        return bool(pushed) and self._cached_verdict(
            f"{tip} {push.after}",
            lambda: self._merged(tip, push) == objects.tree_of(self._git, tip),
        )

    def _read_patches(self, rows: Iterable[str]) -> None:
        missing = [row for row in dict.fromkeys(rows) if row not in self._patches]
        self._patches |= zip(missing, patches.of_each(self._git, missing), strict=True)

    def _own_commits(self, push: Push) -> list[Commit]:
        own = (self._graph[commit] for commit in self._since(push.after, push))
        return [commit for commit in own if len(commit.parents) < 2]

    def _users_commits_on_same_paths(self, tip: str, push: Push) -> list[Commit]:
        """The user's own commits since the push's start that touch one of the push's paths."""
        # Paths that were later pushed by name are no sign that the user has taken this push up.
        later = (each for each in self._real_pushes if each.is_of_paths and each.at >= push.at)
        parts = (each for each in later if each != push and self._is_readable(each))
        paths = {change.path for change in self._changed_by(push)}
        paths -= {change.path for part in parts for change in self._changed_by(part)}
        return [
            self._graph[commit]
            for commit in self._since(tip, push) - self._made_by_pushes
            if any(change.path in paths for change in self._changed_by_commit[commit])
        ]

    @cached_property
    def _made_by_pushes(self) -> set[str]:
        landed = (push for push in self._real_pushes if not push.staged)
        return {commit for push in landed for commit in self._since(push.after, push)}

    def picked_by_hand(self, tip: str, push: Push) -> list[Commit]:
        """The push's commits that the user has cherry-picked onto `tip`, even with edits."""
        if not self._is_readable(push):
            return []
        pairs = [
            (own, copy)
            for copy in self._users_commits_on_same_paths(tip, push)
            for own in self._own_commits(push)
            if copy.label == own.label
        ]
        self._read_patches(commit.id for pair in pairs for commit in pair)
        found = self._patches
        return [own for own, copy in pairs if found[copy.id].share_of(found[own.id])]

    def took_part_of(self, tip: str, push: Push) -> bool:
        """Whether the user committed an edited version of the push.

        If so, whatever they left out counts as rejected.
        """
        if not push.start or not self._is_readable(push):
            return False
        if push.staged and self._has_renamed_file(tip, push):
            return True
        near = self._users_commits_on_same_paths(tip, push)
        if not near:
            return False
        own, whole = self._own_commits(push), f"{push.after} {push.start}"
        self._read_patches([whole, *(commit.id for commit in near)])
        if not push.staged:
            labels = {commit.label for commit in own}
            squashes = [found for found in near if found.label not in labels]
            is_amended = len(own) == 1 and bool(self.picked_by_hand(tip, push))
            return is_amended or any(self._squashes(found.id, push) for found in squashes)
        if any(self._patches[found.id].share_of(self._patches[whole]) for found in near):
            return True
        # No line matches, but the user may have rewritten every staged line before they committed.
        # Only a commit directly on top of the push's start can be such a rewrite.
        return any(
            self._cached_verdict(
                f"{found.id} rewrites {push.after}", partial(self._rewrites, found.id, push)
            )
            for found in near
            if found.parents == (push.start,)
        )

    def _has_renamed_file(self, tip: str, push: Push) -> bool:
        made = {c.new.id for c in self._changed_by(push) if c.new and not c.old}
        users = self._since(tip, push) - self._made_by_pushes
        added = {c.new.id for each in users for c in self._changed_by_commit[each] if c.new}
        sizes = objects.measure(self._git, made & added) if made & added else {}
        return any(size for _, size in sizes.values())

    def _squashes(self, commit: str, push: Push) -> bool:
        """Whether `commit` is a squash of most of the push.

        One shared line is not enough, since other people's commits can share a line with an open
        pull request by chance.
        """
        theirs, pushed = self._patches[commit], self._patches[f"{push.after} {push.start}"]
        changes = {change.path: change for change in self._changed_by_commit[commit]}
        pairs = [(c, changes[c.path]) for c in self._changed_by(push) if c.path in changes]
        # Both the push and the commit created the same file.
        if any(c.new and not c.old and not other.old for c, other in pairs):
            return max(theirs.share_of(pushed), pushed.share_of(theirs)) >= _MIN_SHARE
        is_beyond_chance = theirs.lines_of(pushed) >= _MIN_SHARED_LINES or any(
            change.new == other.new for change, other in pairs
        )
        return is_beyond_chance and theirs.share_of(pushed) >= _MIN_SHARE

    def _rewrites(self, commit: str, push: Push) -> bool:
        """Whether `commit` conflicts with a staged push, and so seems to be the user's rewrite.

        If the user ran `git reset` after the push, it is more likely their own work on the same
        lines.
        """
        was_reset = bool(push.start and self._original.was_reset_at(push.start, push.at))
        return not was_reset and self._merged(commit, push) is None

    def extends(self, tip: str, push: Push) -> bool:
        return tip != push.after and push.after in self._ancestors(tip)

    def contains(self, tip: str, commit: str) -> bool:
        """A commit from before all the pushes counts as contained."""
        return commit not in self._graph or commit in self._ancestors(tip)
