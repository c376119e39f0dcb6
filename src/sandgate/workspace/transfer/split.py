"""Divides the sandbox's waiting commits by path, for a push of only some paths.

The part that is pushed becomes commits of its own, and the sandbox's branch is rebuilt on top of
those, with the same files. To every later command, such a push is then like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.text import list_briefly, printable
from sandgate.git import combine, objects
from sandgate.git.combine import Settled
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.sync import checkout
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_in_step

_JOINING_MESSAGE = b"Join the pushed paths and the rest\n"


class NamedPath(Struct, frozen=True):
    """A file or a folder that the user has named."""

    typed: str
    meanings: Sequence[str]  # From the repository's root. In a sub-folder, there can be two.


class Split(Struct, frozen=True):
    head: str  # The commit that was divided.
    chosen: str  # The tip of the commits that change only the chosen paths.
    rebuilt: str  # Descends from `chosen`, and has the files of `head`.
    left: list[str]  # The paths that still wait.
    # The copies among the chosen commits of those that `--pick` has landed. They must not land again.
    landed_before: list[str]
    divided: list[str]  # The commits that have become two.


def _is_under(path: str, named: str) -> bool:
    return named in ("", path) or path.startswith(f"{named}/")


def _meant(named: NamedPath, waiting: list[str]) -> str:
    """The one meaning of the name under which a change waits."""
    found = [each for each in named.meanings if any(_is_under(path, each) for path in waiting)]
    typed = printable(named.typed)
    if not found:
        raise UsageError(
            f"no commit that waits changes '{typed}'",
            f"they change {list_briefly(waiting)}" if waiting else "there is nothing to push",
        )
    if len(found) > 1:
        raise UsageError(
            f"'{typed}' can mean {' or '.join(map(printable, found))}",
            "run this from the repository's root",
        )
    return found[0]


class _Divider:
    def __init__(self, git: HostGit, own: list[Commit], settled: Settled) -> None:
        self._git, self._own = git, own
        self.copies: dict[str, str | None] = {}  # Those of the latest call of `copy`.
        self.without_waiting: dict[str, str] = {}  # Each commit's tree, less the work that waits.
        for commit in own:
            parent = commit.parents[0] if len(commit.parents) == 1 else ""
            if parent in self.without_waiting and commit.id not in settled.singles:
                self.without_waiting[commit.id] = self.without_waiting[parent]
            else:
                so_far = objects.commits(git, [commit.id], settled.histories)
                tree = combine.crossed_tree(git, commit.id, so_far, settled.singles)
                self.without_waiting[commit.id] = tree

    def mixed(self, tree: str, other: str, is_from_other: Callable[[str], bool]) -> str:
        changes = objects.changes(self._git, tree, other)
        taken = {change.path: change.new for change in changes if is_from_other(change.path)}
        return objects.edit_tree(self._git, tree, taken)

    def copy(self, tree_for: Callable[[Commit], str], onto: str | None = None) -> str:
        """Copy the commits with other trees, and return the tip. Those left empty are dropped.

        With `onto`, the copies stand on that commit, and not on the first one's parent.
        """
        git, copies = self._git, dict[str, str | None]()
        self.copies = copies
        tip = None
        for commit in self._own:
            parents = [each for p in commit.parents if (each := copies.get(p, p))]
            if len(parents) > 1:
                independent = git.lines("merge-base", "--independent", *parents)
                parents = [each for each in dict.fromkeys(parents) if each in independent]
            if onto and commit is self._own[0]:
                parents = [onto]
            tree, parent = tree_for(commit), next(iter(parents), None)
            is_empty = len(parents) < 2 and tree == objects.tree_of(git, parent)
            tip = copies[commit.id] = (
                parent if is_empty else objects.rewrite(git, commit, tree, parents)
            )
        assert tip
        return tip


def divide(git: HostGit, head: str, settled: Settled, named: Sequence[NamedPath]) -> Split | None:
    """Make the commits of both parts. None if the named paths hold all that waits."""
    own = objects.commits(git, [head], settled.histories)
    amended = combine.onto_amended(git, head, own, settled.withdrawn) if settled.withdrawn else {}
    if head in amended:
        singles = {amended.get(single, single) for single in settled.singles}
        settled = Settled(settled.histories, singles, [])
        own = objects.commits(git, [amended[head]], settled.histories)
    divider, files = _Divider(git, own, settled), objects.tree_of(git, head)
    before = divider.without_waiting
    waiting = [c.path for c in objects.changes(git, before[own[-1].id], files)] if own else []
    meant = [_meant(each, waiting) for each in named]

    def is_chosen(path: str) -> bool:
        return any(_is_under(path, each) for each in meant)

    changed = zip(own, objects.changes_of_each(git, (commit.id for commit in own)), strict=True)
    sides = {commit.id: {is_chosen(each.path) for each in changes} for commit, changes in changed}
    if all(map(is_chosen, waiting)) and all(False not in found for found in sides.values()):
        return None
    chosen = divider.copy(lambda commit: divider.mixed(before[commit.id], commit.tree, is_chosen))
    new = {copy: old for old, copy in reversed(divider.copies.items()) if copy}
    landed_before = [copy for copy, old in new.items() if old in settled.singles]
    if all(len(commit.parents) < 2 and commit.id not in settled.singles for commit in own):
        rebuilt = divider.copy(lambda commit: divider.mixed(commit.tree, files, is_chosen), chosen)
    else:
        # Merges cannot be put on top of other commits, so the two parts stand side by side.
        rest = divider.copy(lambda commit: divider.mixed(commit.tree, before[commit.id], is_chosen))
        parents = git.lines("merge-base", "--independent", rest, chosen)
        rebuilt = objects.commit_tree(
            git, files, sorted(parents, key=chosen.__eq__), _JOINING_MESSAGE
        )
    assert objects.tree_of(git, rebuilt) == files
    left = [path for path in waiting if not is_chosen(path)]
    divided = [
        commit
        for commit, found in sides.items()
        if len(found) > 1 and commit not in settled.singles
    ]
    return Split(head, chosen, rebuilt, left, landed_before, divided)


def refuse_if_pushed_whole(git: HostGit, split: Split, pushes: Sequence[Push]) -> None:
    """A branch that has a commit in one piece would conflict with later work on its two parts."""
    for push in pushes:
        tips = objects.existing(git, [push.source])
        has = {*push.picked, *(commit.id for commit in objects.commits(git, tips, [split.chosen]))}
        whole = next((commit for commit in split.divided if commit in has), None)
        if whole:
            raise SandgateError(
                f"commit {whole[:7]} also changes other paths, and is on {push.branch} in one piece",
                f"land whole commits with --pick, or delete {push.branch} first",
            )


def put_on_branch(repo: AgentRepo, split: Split) -> None:
    """Move the sandbox's branch to the divided commits. Those made since are put on top."""
    git, head = repo.git, require_in_step(repo, "push").commit
    if head and objects.contains(git, head, split.chosen):
        return
    if not head or not objects.contains(git, head, split.head):
        raise SandgateError(
            "the agent has rewritten its commits during the review", "nothing landed; push again"
        )
    copies = {split.head: split.rebuilt}
    for commit in objects.commits(git, [head], [split.head]):
        parents = (copies.get(parent, parent) for parent in commit.parents)
        copies[commit.id] = objects.rewrite(git, commit, commit.tree, parents)
    checkout.replace_head(
        repo, head, copies[head], action="push", hint="nothing landed; push again"
    )
