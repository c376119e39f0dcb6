"""Lands a reviewed proposal in the original."""

from __future__ import annotations

import time

from msgspec import structs

from sandgate.base.errors import SandgateError
from sandgate.git import lfs, objects, packs, refs
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync import checkout
from sandgate.workspace.transfer.proposal import Proposal, PushRequest, check_target


class OriginalMoved(SandgateError):
    def __init__(self) -> None:
        super().__init__("the original changed during the review", "nothing landed; push again")


def _overwrite_hint(ws: Workspace) -> str:
    return f"commit or stash them, or run `agent-push{ws.flag} --branch agent/{ws.name}`"


def _move_branch(ws: Workspace, original: Original, proposal: Proposal, due: list[Change]) -> None:
    git, push = original.git, proposal.push
    if not proposal.checked_out:
        name = refs.HEADS + push.branch
        git.run("update-ref", "-m", "sandgate: push", name, push.after, push.before or "")
        return
    with original.checkouts.undoable(due, staged=push.staged):
        checkout.fast_forward(
            git.using(GIT_REFLOG_ACTION="sandgate: push"),
            push.after,
            action="push",
            hint=_overwrite_hint(ws),
            branch=push.branch,
            staged=push.staged,
        )


def land(ws: Workspace, original: Original, bridge: HostGit, proposal: Proposal) -> None:
    """Copy the proposal's objects to the original, and move its branch or stage the changes.

    Callers hold the workspace's lock.
    """
    with original.changing(ws.home):
        git, push, history = original.git, proposal.push, TransferHistory.load(ws)
        checked_out = check_target(original, push.branch, PushRequest(staged=push.staged))
        if original.tip(push.branch) != push.before or checked_out != proposal.checked_out:
            raise OriginalMoved
        due = []
        if checked_out:
            changes = objects.changes(bridge, push.before, push.after)
            due = original.checkouts.require_clear(changes, action="push", hint=_overwrite_hint(ws))
        # Copy the LFS objects first. Without them the checkout would stop halfway, or would ask the
        # server that the agent's .lfsconfig names.
        sources = [lfs.folder_of(clone_git(ws).git_dir)]
        copied = lfs.copy_between(proposal.lfs_objects, sources, original.lfs[0])
        if lacking := proposal.lfs_objects - {path.name for path in copied}:
            raise SandgateError(
                f"the sandbox lacks the content of {len(lacking)} LFS file(s) that its commits name",
                "have the agent add those files again, and amend the commits",
            )
        landing = objects.revisions([push.after], filter(None, (push.start, push.before)))
        packs.copy_checked(bridge, git, landing)
        history.archive(bridge, landing)
        history.resolve_pending(original)
        history.true = proposal.true_ids | {own: history.true[own] for own in history.snapshots}
        history.pending = structs.replace(push, seen=history.seen, at=int(time.time()))
        history.save()
        try:
            _move_branch(ws, original, proposal, due)
        finally:
            history.resolve_pending(original)
