"""Three-way merges of trees, which touch no file and move no ref."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandgate.base.errors import SandgateError
from sandgate.base.text import list_briefly
from sandgate.git import objects
from sandgate.git.commands import HostGit, as_lines, has_version
from sandgate.git.objects import GITLINK, Commit, TreeEntry

_MAX_MERGED_BY_LINE = 200
_OPTIONS = ("--write-tree", "--name-only", "-z", "--no-messages", "--allow-unrelated-histories")


class Conflict(SandgateError):
    code = "conflict"

    def __init__(self, paths: list[str], rewritten_from: str | None = None) -> None:
        super().__init__(f"the sandbox and the original conflict in {list_briefly(paths)}")
        self.paths = paths
        # Set when the sandbox's commits sit on one that the original has since rewritten.
        self.rewritten_from = rewritten_from


def _merge(git: HostGit, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The merged tree, and the paths at which it holds a conflict."""
    result = git.attempt("merge-tree", *_OPTIONS, ours, theirs)
    tree, *paths = os.fsdecode(result.out).split("\0")
    if result.code and not (result.code == 1 and tree):
        raise git.failure("merge-tree", result)
    conflicts = list(filter(None, paths))
    if result.code and not conflicts:  # Such as a folder that was renamed in two ways.
        raise Conflict([])
    return tree, conflicts


def merge_trees(git: HostGit, ours: str, theirs: str) -> str:
    """Merges two commits, and returns the resulting tree. Raises Conflict."""
    tree, conflicts = _merge(git, ours, theirs)
    if conflicts:
        raise Conflict(conflicts)
    return tree


def conflicts_of_each(git: HostGit, pairs: Sequence[tuple[str, str]]) -> list[list[str]]:
    """For each pair of commits, the paths at which they conflict. "." stands for an unnamed one."""
    if not pairs:
        return []
    if has_version(2, 39):
        rows = as_lines(" ".join(pair) for pair in pairs)
        listed = os.fsdecode(git.run("merge-tree", "--stdin", *_OPTIONS, stdin=rows))
        merged = [each.split("\0") for each in listed.split("\0\0")[:-1]]
        return [[] if is_clean == "1" else paths or ["."] for is_clean, _, *paths in merged]
    results = (git.attempt("merge-tree", *_OPTIONS, *pair) for pair in pairs)
    return [os.fsdecode(r.out).split("\0")[1:-1] or ["."] if r.code else [] for r in results]


def _sibling_commits(git: HostGit, base: str, ours: str, theirs: str) -> tuple[str, str]:
    """Makes commits of the trees `ours` and `theirs`, with a common parent that holds `base`.

    `git merge-tree` in git 2.38 cannot be told the merge base, so the history must imply it.
    """
    parent = objects.carrier(git, base)
    return objects.carrier(git, ours, parent), objects.carrier(git, theirs, parent)


def apply(git: HostGit, tree: str, old: str, new: str) -> str:
    """Applies to `tree` the change from the tree `old` to the tree `new`. Raises Conflict."""
    return merge_trees(git, *_sibling_commits(git, old, tree, new))


def merge_files(
    git: HostGit, versions: Mapping[str, tuple[TreeEntry, TreeEntry, TreeEntry]]
) -> dict[str, TreeEntry]:
    """Merges single files, each given as (base, ours, theirs). Any that conflict are left out."""
    if not versions:
        return {}
    empty = objects.tree_of(git, None)
    base, ours, theirs = (
        objects.edit_tree(git, empty, {path: three[side] for path, three in versions.items()})
        for side in range(3)
    )
    tree, conflicts = _merge(git, *_sibling_commits(git, base, ours, theirs))
    merged = objects.listing(git, tree)
    return {path: merged[path] for path in versions if path in merged and path not in conflicts}


def _lines_that_fit(git: HostGit, ours: TreeEntry, base: TreeEntry, theirs: TreeEntry) -> TreeEntry:
    """Merges one file line by line, and keeps `ours` wherever the lines conflict.

    This uses `git merge-file`, because `git merge-tree` can favour a side only since git 2.43.
    """
    with tempfile.TemporaryDirectory(prefix="sandgate-") as folder:
        files = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for file, entry in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(git.run("cat-file", "blob", entry.id))
        merged = git.attempt("merge-file", "--ours", "--stdout", *map(str, files))
    if merged.code:  # A binary file.
        return ours
    return TreeEntry(ours.mode, git.text("hash-object", "-w", "--stdin", stdin=merged.out))


def apply_what_fits(git: HostGit, tree: str, old: str, new: str) -> str:
    """Like `apply`, but wherever the change conflicts with `tree`, the content of `tree` stays."""
    if old == tree:
        return new
    merged, conflicts = _merge(git, *_sibling_commits(git, old, tree, new))
    if not conflicts:
        return merged
    ours, base, theirs = (objects.listing(git, side) for side in (tree, old, new))
    resolved = {path: ours.get(path) for path in conflicts}
    for path in conflicts[:_MAX_MERGED_BY_LINE]:
        versions = [side[path] for side in (ours, base, theirs) if path in side]
        if len(versions) == 3 and all(entry.mode != GITLINK for entry in versions):
            resolved[path] = _lines_that_fit(git, *versions)
    return objects.edit_tree(git, merged, resolved)


def change_of(git: HostGit, commit: Commit) -> tuple[str, str]:
    """The trees before and after a commit. The commit must not be a merge."""
    return objects.tree_of(git, next(iter(commit.parents), None)), commit.tree


def adds_to_its_parents(git: HostGit, merge: Commit) -> bool:
    """Whether a merge commit differs from what git's automatic merge of its parents gives."""
    try:
        return len(merge.parents) != 2 or merge_trees(git, *merge.parents) != merge.tree
    except Conflict:
        return True
