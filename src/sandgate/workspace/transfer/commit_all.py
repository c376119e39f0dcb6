"""Commits the working files, for `push --commit-all`."""

from __future__ import annotations

import os

from sandgate.base import signals
from sandgate.base.errors import SandgateError
from sandgate.base.text import list_briefly
from sandgate.git import index, objects, ref_store
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.review.unsaved import Unsaved
from sandgate.workspace.sync import safe_clone, saving
from sandgate.workspace.sync.agent_repo import AgentRepo


def draft(repo: AgentRepo, found: Unsaved, message: str) -> str | None:
    """Make a commit of the working files, on no branch. None if there is nothing to commit."""
    git, head = repo.git, repo.git.resolve("HEAD")
    if conflicts := repo.state.files.conflicts:
        raise SandgateError(
            f"cannot commit: you and the agent have changed the same lines of {list_briefly(conflicts)}",
            status.how_to_settle(repo.ws.flag),
        )
    tree = unsaved.committable(repo, found, "commit")
    if tree == objects.tree_of(git, head):
        return None
    return objects.commit_tree(git, tree, [head], os.fsencode(message))


def put_on_branch(repo: AgentRepo, found: Unsaved, commit: str) -> str | None:
    """Move the clone's HEAD to `commit`. The next sync passes it on to the agent.

    If the agent had staged versions that the commit supersedes, returns the ref that keeps them.
    """
    git, head = repo.git, repo.git.resolve(f"{commit}^")
    kept = unsaved.keep_staged(repo, found)
    safe_clone.guard_commits(repo, [commit], filter(None, [head]))
    saving.users_staged_versions(repo, ref_store.read(git)[0], commit)
    with signals.deferred():
        index.follow(git, objects.tree_of(git, head), commit)
        git.run("update-ref", "-m", "sandgate: commit", "HEAD", commit, head or "")
    return kept
