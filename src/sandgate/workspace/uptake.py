"""Whether the original's branches have taken up past pushes, in whatever shape.

Any number of pushes is judged with the same few calls of git.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from sandgate import storage
from sandgate.git import objects
from sandgate.git.combine import Conflict, merge_trees
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change, Commit
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge

_MAX_VERDICTS = 2000


class Push(Struct, frozen=True):
    branch: str
    before: str | None  # The branch's tip; None if the push made the branch.
    start: str | None  # What the change was measured from.
    after: str
    source: str | None  # The sandbox commit that landed with all its ancestors, if any.
    picked: list[str]  # Sandbox commits that landed alone.
    staged: bool  # Left in the index for the user to commit.
    seen: list[str]  # The history's `seen` at the time, for undo.
    is_closed: bool = False  # The base has changed since, and its work did not come along.
    is_for_review: bool = False  # Its branch is that of a pull request.
    is_inherited: bool = False  # The workspace that this one is a fork of made it.


class Uptake:
    def __init__(
        self,
        ws: Workspace,
        original: Original,
        git: HostGit,
        pushes: Sequence[Push],
        tips: Iterable[str],
    ) -> None:
        """`git` sees the original and the archive. Only these pushes and tips may be asked about."""
        self._ws, self._original, self._git = ws, original, git
        self._pushes, self._tips = pushes, set(tips)
        self._ancestors_of: dict[str | None, set[str]] = {}

    @cached_property
    def _present(self) -> set[str]:
        ends = (end for push in self._pushes for end in (push.start, push.after))
        return set(objects.existing(self._git, ends))

    @cached_property
    def _graph(self) -> dict[str, Commit]:
        """Every commit that matters: nothing older than what all the pushes started from."""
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

    def _adds_nothing(self, push: Push, tip: str) -> bool:
        """Git 2.38 makes one merge for each call, so the verdict is kept."""
        paths, key = self._ws.paths, f"{tip} {push.after}"
        verdicts = storage.read_if_sound(paths.merge_verdicts, dict[str, bool]) or {}
        if key not in verdicts:
            verdicts = dict(list(verdicts.items())[-_MAX_VERDICTS:]) | {key: False}
            archive = [paths.pushed_objects] if paths.pushed_objects.exists() else []
            with bridge(self._ws, self._original, *archive) as scratch, suppress(Conflict):
                merged = merge_trees(scratch, tip, push.after)
                verdicts[key] = merged == objects.tree_of(scratch, tip)
            storage.write(paths.merge_verdicts, verdicts, durable=False)
        return verdicts[key]

    def has(self, tip: str, push: Push, *, amended: bool = False) -> bool:
        """Whether `tip` holds the push, or later commits took it up, as a squash does.

        They must touch every path that it changed. That is enough if the push itself may have been
        `amended`; staged work may have been edited in part; anything else must be there whole.
        """
        if tip == push.after or push.after in self._ancestors(tip):
            return True
        if not {push.after, push.start or push.after} <= self._present:
            return False
        pushed = {(change.path, change.new) for change in self._changed_by(push)}
        since = self._ancestors(tip) - self._ancestors(push.start)
        made = {(c.path, c.new) for commit in since for c in self._changed_by_commit[commit]}
        if not {path for path, _ in pushed} <= {path for path, _ in made}:
            return False
        if amended or (pushed and pushed <= made) or (push.staged and pushed & made):
            return True
        # A squash onto a base that had moved gives other content, to which the push adds nothing.
        return bool(pushed) and self._adds_nothing(push, tip)
