"""Joins the sandbox's commits with another tip, by fast-forward, merge or replay.

Only objects are made: no working file or ref changes. A commit has "crossed" if the original has
had it at some time, even if the user has since rewritten or dropped it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sandgate.git import merges, objects
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict, merge_trees
from sandgate.git.objects import Commit

# Makes a commit from a tree, its parents, a message and any GIT_AUTHOR_* variables.
Committer = Callable[[str, Sequence[str | None], bytes, Mapping[str, str]], str]
How = Literal["nothing", "fast-forward", "merge", "replay", "squash"]


class Settled(Struct, frozen=True):
    """The sandbox's commits that the original has had, and that must not land again."""

    histories: list[str]  # Commits that are settled together with all their ancestors.
    singles: set[str]
    withdrawn: list[str]  # Pushed tips that the sandbox's own branch has since left behind.

    def together_with(self, other: Settled) -> Settled:
        return Settled(
            [*self.histories, *other.histories],
            self.singles | other.singles,
            [*self.withdrawn, *other.withdrawn],
        )


class Combined(Struct, frozen=True):
    result: str | None
    how: How
    own: list[Commit]  # The sandbox's commits whose work the result adds.
    # How many commits were not carried over, because they crossed before and have been rewritten or
    # dropped since.
    left_out: int = 0


def plain_committer(git: HostGit) -> Committer:
    return lambda tree, parents, message, author: objects.commit_tree(
        git.using(**author), tree, parents, message
    )


def authorship(git: HostGit, commit: str) -> tuple[dict[str, str], bytes]:
    """A commit's author, as GIT_AUTHOR_* variables, and its message."""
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
    """Cherry-picks each commit, and returns the new tip. A change already there is dropped."""
    for pick in picks:
        parent = pick.parents[0] if pick.parents else None
        if parent == onto:
            onto = pick.id
            continue
        current = objects.tree_of(git, onto)
        before, after = merges.change_of(git, pick)
        tree = merges.apply(git, current, before, after)
        if tree != current or before == after:
            author, message = authorship(git, pick.id)
            onto = commit(tree, [onto], message, author)
    return onto


def _frontier(own: Sequence[Commit]) -> list[str]:
    """The parents of commits in `own` that are not themselves in `own`, oldest first."""
    ids = {found.id for found in own}
    return list(dict.fromkeys(p for found in own for p in found.parents if p not in ids))


def crossed_tree(git: HostGit, tip: str, own: Sequence[Commit], singles: Collection[str]) -> str:
    """The tree of `tip` without the work that has yet to land, which is `own` minus `singles`.

    In a diff from this tree, nothing that the original has had counts as the sandbox's change.
    """
    bases = _frontier(own) if own else [tip]
    if len(bases) > 1:
        independent = git.lines("merge-base", "--independent", *bases)
        bases = [commit for commit in bases if commit in independent]
    newest = bases[-1] if bases else None
    tree = objects.tree_of(git, newest)
    for older in bases[:-1]:
        fork = git.optional("merge-base", bases[-1], older)
        tree = merges.apply_what_fits(
            git, tree, objects.tree_of(git, fork), objects.tree_of(git, older)
        )
    for found in own:
        if found.id in singles:
            tree = merges.apply_what_fits(git, tree, *merges.change_of(git, found))
    return tree


def would_bring_back(git: HostGit, onto: str, tip: str, settled: Settled) -> bool:
    """Whether `tip` holds a change that `onto` once had, and that has been removed from it."""
    fork = git.optional("merge-base", onto, tip)
    own = objects.commits(git, [tip], filter(None, [fork, *settled.histories]))
    crossed, present = crossed_tree(git, tip, own, settled.singles), objects.tree_of(git, onto)
    return merges.apply_what_fits(git, present, objects.tree_of(git, fork), crossed) != present


def _transplant(
    git: HostGit, onto: str, tip: str, own: list[Commit], singles: set[str], commit: Committer
) -> str | None:
    """Puts the commits of `own` that are not in `singles` on top of `onto`.

    The commits that they were built on are left behind. Returns the new tip.
    """
    kept = [found for found in own if found.id not in singles]
    picks = [found for found in kept if len(found.parents) < 2]
    try:
        result = replay(git, onto, picks, commit)
        if not any(merges.adds_to_its_parents(git, each) for each in kept if len(each.parents) > 1):
            return result
    except Conflict:
        result = None
    # A replay skips merge commits, which can hold changes of their own or resolve a conflict that
    # the replay ran into. So apply the whole remaining change at once.
    crossed = crossed_tree(git, tip, own, singles)
    try:
        tree = merges.apply(git, objects.tree_of(git, onto), crossed, objects.tree_of(git, tip))
    except Conflict as conflict:
        raise Conflict(conflict.paths, next(iter(_frontier(own)), None)) from None
    if tree == objects.tree_of(git, result or onto):
        return result or onto
    message = b"Keep what the sandbox's merges changed\n" if result else joined_message(git, kept)
    return commit(tree, [result or onto], message, {})


def _amends(git: HostGit, new: Commit, old: Commit) -> bool:
    if new.parents != old.parents or not new.stands_in_for(old):
        return False
    first, second = ({c.path for c in objects.changes_in(git, [found.id])} for found in (new, old))
    return new.subject == old.subject or bool(first & second)


def onto_amended(
    git: HostGit, tip: str, own: list[Commit], withdrawn: Sequence[str]
) -> dict[str, str]:
    """If the agent amended a commit that was pushed, makes the amendment a commit on top of it.

    A merge of the two versions would bring back whatever the amendment removed. Returns a map from
    the old to the new id of each commit that this changes.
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
    return new


def combine(
    git: HostGit,
    onto: str | None,
    tip: str | None,
    settled: Settled,
    commit: Committer,
    merge: Callable[[str], str] | None,
) -> Combined:
    """Finds or makes a commit that holds both `onto` and the work of `tip`.

    `merge` makes a merge commit from a merged tree. If it is None, the history is kept linear.

    If `onto` lacks commits that are `settled`, the user has rewritten or dropped them, so only the
    work that came after them is carried over.
    """
    ahead = objects.commits(git, [tip], [onto] if onto else []) if tip else []
    if not tip or not ahead:
        return Combined(onto, "nothing", [])
    if not onto:
        return Combined(tip, "fast-forward", ahead)
    histories, singles, withdrawn = settled.histories, settled.singles, settled.withdrawn
    own = objects.commits(git, [tip], [onto, *histories])
    rewritten = onto_amended(git, tip, own, withdrawn) if withdrawn else {}
    if tip in rewritten:
        singles = {rewritten.get(single, single) for single in singles}
        own = objects.commits(git, [rewritten[tip]], [onto, *histories])
        result = _transplant(git, onto, rewritten[tip], own, singles, commit)
        kept = [found for found in own if found.id not in singles]
        if result == onto:
            return Combined(result, "nothing", [], 1)
        return Combined(result, "replay", kept, 1)
    kept = [found for found in own if found.id not in singles]
    descends = any(onto in found.parents for found in ahead)
    is_straight = descends and all(len(found.parents) < 2 for found in ahead)
    if len(kept) == len(ahead):
        if is_straight or (merge and descends):
            return Combined(tip, "fast-forward", ahead)
        if merge:
            return Combined(merge(merge_trees(git, onto, tip)), "merge", ahead)
    result = _transplant(git, onto, tip, own, singles, commit)
    how: How = "nothing" if result == onto else "replay"
    return Combined(result, how, [] if result == onto else kept, len(ahead) - len(kept))
