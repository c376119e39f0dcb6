"""Tries to join the sandbox's commits with the base branch, only to see whether they conflict."""

from __future__ import annotations

from sandgate.git import objects
from sandgate.git.combine import combine, plain_committer
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.transfer import snapshots


def join(git: HostGit, ws: Workspace, original: Original, head: str) -> tuple[str, list[str]]:
    """Join `head` with the base, in a bridge. Returns the result, and the paths that conflict.

    After a conflict, the result is the sandbox's work as it stands.
    """
    history, tip = TransferHistory.load(ws), original.base_tip(ws)
    if history.uses_snapshots:
        present = set(objects.existing(original.git, history.true.values()))
        snapshots.make_true_commits(git, history, head, present)
    head, settled = history.true_id(head), history.settled_by_true_id(original, ws.base, tip)
    commit = plain_committer(git.using(**objects.CARRIER))
    try:
        joined = combine(
            git, tip, head, settled, commit, lambda tree: objects.carrier(git, tree, tip, head)
        )
    except Conflict as conflict:
        return head, conflict.paths or ["."]
    return joined.result or head, []


def conflicts(ws: Workspace, head: str, *, is_behind: bool) -> list[str]:
    """The paths at which a pull or a push would conflict."""
    original, history = Original.of(ws), TransferHistory.load(ws)
    # A base that the user has moved back leaves the workspace no commit behind, yet can conflict.
    if not is_behind and original.base_tip(ws) in [history.true_id(c) for c in history.seen[-1:]]:
        return []
    with bridge(ws, original) as git:
        return join(git, ws, original, head)[1]
