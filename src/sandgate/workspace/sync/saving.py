"""Puts each version that a sync sees into a checkpoint, before anything is written over it."""

from __future__ import annotations

import time
from collections.abc import Collection

from msgspec import Struct

from sandgate.base.text import list_briefly
from sandgate.git import objects, refs
from sandgate.git.objects import Change
from sandgate.git.refs import Refs
from sandgate.workspace import authors
from sandgate.workspace.checkpoints.store import Cause, Checkpoints
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.state import Sample


class CheckpointRequest(Struct, frozen=True):
    """The sandbox's request for a checkpoint. Its commit has not yet passed the quarantine."""

    at: float
    cause: Cause
    label: str
    commit: str | None = None  # None if nothing had changed since the last sync.
    head: str = ""
    pack: bytes = b""


def agents_files(repo: AgentRepo, head: str, cause: Cause = "change", label: str = "") -> None:
    """Make a checkpoint of the latest sample of the agent's files. `head` is the agent's branch."""
    Checkpoints(repo.ws).add(repo.state.files.sample.commit, head, cause, label, time.time())


def new_sample(repo: AgentRepo, commit: str, head: str) -> None:
    """Make `commit`, which has passed the quarantine, the latest sample and a checkpoint."""
    files = repo.state.files
    if commit != files.sample.commit:
        sample = Sample(commit, objects.tree_of(repo.git, commit))
        repo.update_files(sample=sample, old_samples=[*files.old_samples, files.sample.commit])
        agents_files(repo, head)
        authors.note_files(repo.ws, repo.git, commit, sample.tree)


def moment(repo: AgentRepo, asked: CheckpointRequest) -> None:
    commit, head = repo.state.files.sample.commit, repo.state.branches.agreed.head
    if asked.commit and asked.commit != commit:
        # No report has said whether the agent uses LFS, so assume that it does.
        tips, repo.has_lfs = {UNCOMMITTED: asked.commit}, True
        if repo.take(tips, asked.pack) and (not asked.pack or repo.take(tips)):
            return
        commit, head = asked.commit, asked.head.removeprefix("ref: ")
        repo.update_files(old_samples=[*repo.state.files.old_samples, commit])
    head = head if head.startswith(refs.HEADS) and refs.is_name(head) else ""
    Checkpoints(repo.ws).add(commit, head, asked.cause, asked.label, asked.at)


def users_files(repo: AgentRepo, host: Refs, files: str, edited: Collection[str]) -> None:
    commit = objects.carrier(repo.git, files, host.commit)
    Checkpoints(repo.ws).add(
        commit, host.head, "edit", list_briefly(sorted(edited), 3), time.time()
    )


def only_staged(repo: AgentRepo, head: str | None) -> list[Change]:
    """The versions in the clone's index that neither HEAD nor the working files hold."""
    git = repo.git
    staged = [c for c in objects.staged_changes(git, head) if c.new and not objects.is_gitlink(c)]
    on_disk = objects.entries_at(git, repo.state.files.clone, (change.path for change in staged))
    return [change for change in staged if change.new != on_disk.get(change.path)]


def users_staged_versions(repo: AgentRepo, host: Refs, target: str | None) -> None:
    """Make a checkpoint of the versions that the user has only staged in the clone.

    Call it before the clone's index follows HEAD to `target`, which would lose them.
    """
    git = repo.git
    staged = only_staged(repo, host.commit)
    arriving = objects.entries_at(git, target, (change.path for change in staged))
    entries = {each.path: each.new for each in staged if arriving.get(each.path) != each.new}
    if entries:
        files = objects.edit_tree(git, objects.tree_of(git, host.commit), entries)
        commit, label = objects.carrier(git, files, host.commit), list_briefly(sorted(entries), 3)
        Checkpoints(repo.ws).add(commit, host.head, "staged", label, time.time())
