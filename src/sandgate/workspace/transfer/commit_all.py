"""Commits the working files, for `push --commit-all`."""

from __future__ import annotations

import os

from sandgate import signals
from sandgate.errors import SandgateError
from sandgate.git import index, objects, ref_store
from sandgate.text import some
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.sync import safe_clone, saving
from sandgate.workspace.sync.agent_repo import AgentRepo


def commit_uncommitted(repo: AgentRepo, message: str) -> str | None:
    """Commits in the clone, and the next sync tells the agent.

    Returns the ref that keeps any staged versions which the commit supersedes.
    """
    git, found = repo.git, unsaved.find(repo)
    if conflicts := repo.state.files.conflicts:
        raise SandgateError(
            f"cannot commit: you and the agent have changed the same lines of {some(conflicts)}",
            status.how_to_settle(repo.ws.flag),
        )
    head = git.resolve("HEAD")
    before, tree = objects.tree_of(git, head), unsaved.committable(repo, found, "commit")
    if tree == before:
        return None
    kept = unsaved.keep_staged(repo, found)
    commit = objects.commit_tree(git, tree, [head], os.fsencode(message))
    safe_clone.guard_commits(repo, [commit], filter(None, [head]))
    saving.users_staged_versions(repo, ref_store.read(git)[0], commit)
    with signals.deferred():
        index.follow(git, before, commit)
        git.run("update-ref", "-m", "sandgate: commit", "HEAD", commit, head or "")
    return kept
