"""Joins the sandbox's commits with another tip, without touching a file."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from sandgate.errors import SandgateError
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.text import some

# Makes a commit from a tree, its parents, a message and any GIT_AUTHOR_* variables.
Committer = Callable[[str, Sequence[str | None], bytes, Mapping[str, str]], str]
How = Literal["nothing", "fast-forward", "merge", "replay", "squash"]


class Conflict(SandgateError):
    def __init__(self, paths: list[str], rewritten_from: str | None = None) -> None:
        super().__init__(f"the sandbox and the original conflict in {some(paths)}")
        self.paths = paths
        # Set when the sandbox's commits sit on one that the original has since rewritten.
        self.rewritten_from = rewritten_from


class Settled(NamedTuple):
    """Sandbox commits that the original has had, and that must not land again."""

    histories: list[str]  # With all their ancestors.
    singles: set[str]
    withdrawn: list[str]  # Pushed tips that the sandbox's own branch has since left behind.


class Combined(NamedTuple):
    result: str | None
    how: How
    own: list[Commit]  # The sandbox's commits whose work the result adds.
    left_out: int = 0  # Commits that crossed before, and have been rewritten or dropped since.


def plain_committer(git: HostGit) -> Committer:
    return lambda tree, parents, message, author: objects.commit_tree(
        git.using(**author), tree, parents, message
    )


def merge_trees(git: HostGit, ours: str, theirs: str) -> str:
    options = ("--write-tree", "--name-only", "-z", "--no-messages", "--allow-unrelated-histories")
    result = git.attempt("merge-tree", *options, ours, theirs)
    tree, *paths = os.fsdecode(result.out).split("\0")
    if result.code == 1 and tree:
        raise Conflict(list(filter(None, paths)))
    if result.code:
        raise git.failure("merge-tree", result)
    return tree


def authorship(git: HostGit, commit: str) -> tuple[dict[str, str], bytes]:
    """A commit's author, as variables, and its message."""
    row = git.run("log", "-1", "--date=raw", "--format=format:%an%x00%ae%x00@%ad%x00%B", commit)
    *author, message = row.split(b"\0", 3)
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    return dict(zip(names, map(os.fsdecode, author), strict=True)), message


def joined_message(git: HostGit, own: Sequence[Commit]) -> bytes:
    messages = [authorship(git, c.id)[1].strip() for c in own if len(c.parents) < 2]
    return (b"\n\n".join(messages) or b"Merge the sandbox's work") + b"\n"


def replay(
    git: HostGit, onto: str | None, picks: Sequence[Commit], commit: Committer
) -> str | None:
    """Cherry-pick each commit. One whose change is already there is dropped."""
    for pick in picks:
        parent = pick.parents[0] if pick.parents else None
        if parent == onto:
            onto = pick.id
            continue
        current = objects.tree_of(git, onto)
        # Git 2.38 cannot be told the merge base, so give `current` the parent that implies it.
        base = objects.carrier(git, objects.tree_of(git, parent))
        ours, theirs = (objects.carrier(git, tree, base) for tree in (current, pick.tree))
        tree = merge_trees(git, ours, theirs)
        if tree != current or pick.tree == objects.tree_of(git, parent):
            author, message = authorship(git, pick.id)
            onto = commit(tree, [onto], message, author)
    return onto


def _transplant(
    git: HostGit, onto: str, tip: str, own: list[Commit], kept: list[Commit], commit: Committer
) -> str | None:
    """Put `kept` on `onto`, leaving behind the commits that they were built on."""
    ids = {found.id for found in own}
    frontier = list(dict.fromkeys(p for found in own for p in found.parents if p not in ids))
    picks = [found for found in kept if len(found.parents) < 2]
    try:
        result = replay(git, onto, picks, commit)
        if len(picks) == len(kept):
            return result
    except Conflict:
        result = None
    # A merge can hold changes of its own, and may have resolved what a replay cannot.
    try:
        tree = merge_trees(git, objects.carrier(git, objects.tree_of(git, onto), *frontier), tip)
    except Conflict as conflict:
        raise Conflict(conflict.paths, frontier[0] if frontier else None) from None
    if tree == objects.tree_of(git, result or onto):
        return result or onto
    message = b"Keep what the sandbox's merges changed\n" if result else joined_message(git, kept)
    return commit(tree, [result or onto], message, {})


def _amends(git: HostGit, new: Commit, old: Commit) -> bool:
    if new.parents != old.parents or not new.stands_in_for(old):
        return False
    first, second = ({c.path for c in objects.changes_in(git, [found.id])} for found in (new, old))
    return new.subject == old.subject or bool(first & second)


def _onto_amended(git: HostGit, tip: str, own: list[Commit], withdrawn: Sequence[str]) -> str:
    """If the agent amended a commit that was pushed, make the amendment a commit on top of it.

    A merge of the two versions would bring back whatever the amendment removed.
    """
    crossed = [old for old in objects.commits(git, withdrawn, [tip]) if old.id in withdrawn]
    new: dict[str, str] = {}
    for found in own:
        if old := next((old for old in crossed if _amends(git, found, old)), None):
            same = found.tree == old.tree
            new[found.id] = old.id if same else objects.rewrite(git, found, found.tree, [old.id])
        elif new.keys() & set(found.parents):
            parents = (new.get(parent, parent) for parent in found.parents)
            new[found.id] = objects.rewrite(git, found, found.tree, parents)
    return new.get(tip, tip)


def combine(
    git: HostGit,
    onto: str | None,
    tip: str | None,
    settled: Settled,
    commit: Committer,
    merge: Callable[[str], str] | None,
) -> Combined:
    """A commit that has both `onto` and the work of `tip`.

    `merge` commits a merged tree. Without it, the result is a straight line.

    Where `onto` lacks what is `settled`, the user has rewritten that, and only the work since is
    carried over.
    """
    ahead = objects.commits(git, [tip], [onto] if onto else []) if tip else []
    if not tip or not ahead:
        return Combined(onto, "nothing", [])
    if not onto:
        return Combined(tip, "fast-forward", ahead)
    histories, singles, withdrawn = settled
    own = objects.commits(git, [tip], [onto, *histories])
    if withdrawn and (amended := _onto_amended(git, tip, own, withdrawn)) != tip:
        own = objects.commits(git, [amended], [onto, *histories])
        result = _transplant(git, onto, amended, own, own, commit) if own else onto
        return Combined(result, "nothing" if result == onto else "replay", own, 1)
    kept = [found for found in own if found.id not in singles]
    descends = any(onto in found.parents for found in ahead)
    is_straight = descends and all(len(found.parents) < 2 for found in ahead)
    if len(kept) == len(ahead):
        if is_straight or (merge and descends):
            return Combined(tip, "fast-forward", ahead)
        if merge:
            return Combined(merge(merge_trees(git, onto, tip)), "merge", ahead)
    result = _transplant(git, onto, tip, own, kept, commit)
    how: How = "nothing" if result == onto else "replay"
    return Combined(result, how, [] if result == onto else kept, len(ahead) - len(kept))
