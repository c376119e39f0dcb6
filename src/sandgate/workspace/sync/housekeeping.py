"""Keeps a workspace from growing slower and larger with use. Callers hold its lock."""

from __future__ import annotations

from sandgate.base import logs
from sandgate.git import objects, packs
from sandgate.git.commands import GitError
from sandgate.workspace.checkpoints.store import Checkpoints
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.untrusted import remove_tree

# Finding unneeded objects takes a walk of the whole history, so it waits until old samples have
# this many bytes.
_WORTH_DROPPING = 4 * 1024**2
_MOST_SAMPLES = 100


def _drop_old_samples(repo: AgentRepo) -> bool:
    """Delete the objects that only old samples need, if they are worth it.

    Returns whether it did. Other unreachable objects may be the user's, so they stay.
    """
    git, state = repo.git, repo.state
    old = [sample for sample in state.files.old_samples if sample != state.files.sample.commit]
    current = [*state.branches.agreed.tips.values(), state.files.sample.tree]
    current += [state.shown.sample.tree] if state.shown.sample else []
    options = ("--objects", "--no-object-names", "--ignore-missing", "--stdin")
    candidates = git.lines("rev-list", *options, stdin=objects.revisions(old, current))
    size = sum(size for _, size in objects.measure(git, candidates).values())
    if size < _WORTH_DROPPING and len(old) < _MOST_SAMPLES:
        return False
    repo.update_files(old_samples=[])
    stored = objects.existing(git, set(state.stored.values()) - set(old))
    unneeded = {row.partition(" ")[0] for row in git.lines("prune", "--dry-run", "--", *stored)}
    # The list has the commits first, so a crash cannot leave a commit that lacks its files.
    for name in candidates:
        if name in unneeded:
            (git.git_dir / "objects" / name[:2] / name[2:]).unlink(missing_ok=True)
    return True


def _empty_inbox(repo: AgentRepo) -> None:
    """Delete the quarantine's objects.

    The agreed branches go to the store first, so that the agent need not send them again.
    """
    repo.store(repo.state.branches.agreed.tips)
    remove_tree(repo.ws.paths.inbox)


def tidy(repo: AgentRepo, *, has_new_files: bool) -> None:
    """Drop unneeded objects and merge small packs, after a sync.

    Git's failures are ignored, since they lose nothing and must not fail the sync.
    """
    paths = repo.ws.paths
    with logs.ignoring(GitError):
        dropped = has_new_files and _drop_old_samples(repo)
        if dropped or len(packs.listed(paths.inbox / "objects")) > packs.MOST_PACKS:
            _empty_inbox(repo)
        if has_new_files:
            Checkpoints(repo.ws).tidy()
    for folder in (repo.git.git_dir / "objects", paths.store / "objects", paths.pushed_objects):
        with logs.ignoring(GitError, FileNotFoundError):  # The user's own `gc` may be at work.
            packs.merge_small(repo.git, folder)
