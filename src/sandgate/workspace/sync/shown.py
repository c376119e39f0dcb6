"""Copies to the clone the ignored files that the `show` setting names. Nothing is copied back."""

from __future__ import annotations

import os

from msgspec import structs

from sandgate.git import objects
from sandgate.git.objects import Change
from sandgate.workspace.sync import safe_clone
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles
from sandgate.workspace.sync.plan import is_within
from sandgate.workspace.sync.state import Sample

_NAME = "the files that `show` names"


def _changes(repo: AgentRepo, old: str | None, new: str) -> list[Change]:
    """The changes that bring the clone's copies from the tree `old` to the tree `new`.

    A copy that the user has deleted comes back when the agent next changes the file, or if the
    whole path that `show` names is missing from the clone.
    """
    git, clone, named = repo.git, repo.ws.clone, set(repo.state.shown.paths)
    changes = {change.path: change for change in objects.changes(git, old, new)}
    if gone := {path for path in named if not os.path.lexists(clone / path)}:
        changes |= {c.path: c for c in objects.changes(git, None, new) if is_within(c.path, gone)}
    due = [
        change if os.path.lexists(clone / path) else structs.replace(change, old=None)
        for path, change in changes.items()
        if is_within(path, named) and not objects.is_gitlink(change)
    ]
    not_ignored = objects.entries_at(git, repo.state.files.sample.tree, (c.path for c in due))
    return [change for change in due if change.path not in not_ignored and change.old != change.new]


def copy_out(repo: AgentRepo, clone: CloneFiles, commit: str) -> None:
    """Update the clone's copies from `commit`. A copy that the user has edited stays as it is."""
    before = repo.state.shown.sample
    if refused := repo.take({_NAME: commit}):
        repo.update_branches(refused=repo.state.branches.refused | refused)
        return
    is_new = not before or before.commit != commit
    sample = before if before and not is_new else Sample(commit, objects.tree_of(repo.git, commit))
    changes = _changes(repo, before.tree if before else None, sample.tree)
    unsafe = safe_clone.unsafe(repo, changes)
    clone.write([change for change in changes if change.path not in unsafe])
    repo.update(shown=repo.state.shown.but(sample=sample))
    if before and is_new:
        repo.update_files(old_samples=[*repo.state.files.old_samples, before.commit])


def copies(repo: AgentRepo) -> dict[str, str]:
    """The blob of each file that has been copied out."""
    sample = repo.state.shown.sample
    listed = objects.listing(repo.git, sample.tree) if sample else {}
    return {path: entry.id for path, entry in listed.items()}
