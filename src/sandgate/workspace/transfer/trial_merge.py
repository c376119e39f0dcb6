"""Tries to join the sandbox's commits with the base branch, only to see whether they conflict."""

from __future__ import annotations

from sandgate.git import objects
from sandgate.git.combine import combine, plain_committer
from sandgate.git.merges import Conflict
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.transfer import snapshots


def conflicts(ws: Workspace, head: str) -> list[str]:
    """The paths at which a pull or a push would conflict."""
    original, history = Original.of(ws), TransferHistory.load(ws)
    tip = original.base_tip(ws)
    with bridge(ws, original) as git:
        if history.uses_snapshots:
            present = set(objects.existing(original.git, history.true.values()))
            snapshots.make_true_commits(git, history, head, present)
        settled = history.settled_by_true_id(original, ws.base, tip)
        commit = plain_committer(git.using(**objects.CARRIER))
        try:
            combine(git, tip, history.true_id(head), settled, commit, lambda tree: tree)
        except Conflict as conflict:
            return conflict.paths
    return []
