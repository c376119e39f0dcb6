"""Remembers a workspace's files at one moment, to compare later ones with. Callers hold its lock."""

from __future__ import annotations

from sandgate.git import merges, objects, ref_store
from sandgate.git.commands import HostGit

AT_LAST_REVIEW, BEFORE_THE_TASK = "refs/sandgate/marks/review", "refs/sandgate/marks/task"


def set_mark(clone: HostGit, mark: str, files: str, base: str) -> None:
    """`base` is the tree of the part of `files` that the original has too."""
    commit = objects.carrier(clone, files, objects.carrier(clone, base))
    ref_store.assign(clone, {}, {mark: commit})


def files_at(clone: HostGit, mark: str, base: str) -> str | None:
    """The marked tree, with what has since been pulled or pushed to give `base`. None if unset."""
    commit = clone.resolve(mark)
    if not commit:
        return None
    files, former_base = (objects.tree_of(clone, each) for each in (commit, f"{commit}^"))
    if former_base == base:
        return files
    return merges.apply_what_fits(clone, base, former_base, files)
