"""Reverses a workspace's last push."""

from __future__ import annotations

from contextlib import nullcontext

from sandgate.base import signals
from sandgate.base.errors import SandgateError
from sandgate.base.text import count
from sandgate.git import objects, packs, ref_store, refs
from sandgate.git.objects import Change
from sandgate.workspace import integrity
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push

UNDONE = "refs/sandgate/undone/"


def last_push(ws: Workspace, original: Original) -> Push:
    """The push that undo would reverse. Refuses if undoing it would lose later work."""
    # Undo's last step runs git in the clone. Check the clone first, so as not to stop halfway.
    integrity.check(ws)
    history = TransferHistory.load(ws)
    history.resolve_pending(original)
    git = history.with_archive(original)
    if not history.pushes or history.pushes[-1].is_inherited:
        raise SandgateError("this workspace has no push to undo")
    push = history.pushes[-1]
    tip, expected = original.tip(push.branch), push.before if push.staged else push.after
    if tip != expected and not (tip == push.before and not push.staged):
        later = objects.commits(git, [tip], filter(None, [expected])) if tip else []
        raise SandgateError(
            f"'{push.branch}' has moved since that push: undo would lose"
            f" {count(len(later), 'later commit')}",
            "use `git revert` in the original instead",
        )
    work = objects.existing(clone_git(ws), filter(None, (push.source, push.after)))
    if push.is_closed and not any(objects.contains(clone_git(ws), "HEAD", each) for each in work):
        raise SandgateError(
            "the workspace has changed its base since that push, and no longer has its work",
            f"run `agent-pull{ws.flag} --branch {push.branch}` first, or use `git revert`",
        )
    if busy := original.busy():
        raise SandgateError(
            f"the original is in the middle of a {busy}", "finish or abort it first"
        )
    checked_out = f"branch {refs.HEADS}{push.branch}"
    if original.branch() != push.branch and (
        push.staged or checked_out in git.fields("worktree", "list", "--porcelain", "-z")
    ):
        raise SandgateError(
            f"undo needs '{push.branch}' checked out here, or nowhere", "switch branches first"
        )
    if original.branch() == push.branch and push.start and not push.before:
        raise SandgateError(
            f"that push made '{push.branch}', which is now checked out", "switch to another first"
        )
    return push


def _take_back(original: Original, push: Push, due: list[Change] | None) -> None:
    """Move the branch back, or unstage the push.

    `due` are the changes to make to the original's files, or None if the branch is not checked out.
    """
    git, name = original.git, refs.HEADS + push.branch
    with nullcontext() if due is None else original.checkouts.undoable(due, staged=push.staged):
        if due is not None:
            git.attempt("update-index", "-q", "--refresh")
            git.run("read-tree", "-m", "-u", push.after, push.before or objects.tree_of(git, None))
        if push.staged:
            (git.git_dir / "SQUASH_MSG").unlink(missing_ok=True)
        else:
            target = (name, push.before) if push.before else ("-d", name)
            git.run("update-ref", "-m", "sandgate: undo", *target, push.after)


def undo(ws: Workspace, original: Original, push: Push) -> str:
    """Reverse `push`, and return the ref in the original that keeps the undone commits."""
    with original.changing(ws.home), signals.deferred():
        if last_push(ws, original) != push:
            raise SandgateError("another push has landed meanwhile", "run undo again")
        history, due = TransferHistory.load(ws), None
        # An undo that was interrupted may have moved the branch already.
        is_there = push.staged or original.tip(push.branch) == push.after
        if is_there and original.branch() == push.branch:
            changes = objects.changes(history.with_archive(original), push.after, push.before)
            due = original.checkouts.require_clear(changes, action="undo", hint="stash them first")
        if not objects.existing(original.git, [push.after]):
            wanted = objects.revisions([push.after], filter(None, [push.start]))
            packs.copy_checked(history.with_archive(original), original.git, wanted)
        kept = ref_store.keep(original.git, UNDONE, ws.name, push.after)
        try:
            if is_there:
                _take_back(original, push, due)
        except SandgateError:
            if push.staged or original.tip(push.branch) == push.after:
                original.git.attempt("update-ref", "-d", kept)
            raise
        _forget(ws, history, push)
    return kept


def _forget(ws: Workspace, history: TransferHistory, push: Push) -> None:
    """Remove the push from the history, so that its commits count as unpushed again.

    The sandbox may have pulled them back since, so the record of that pull is undone too.
    """
    history.pushes.pop()
    if push.branch == ws.base and history.seen != push.seen:
        shared = [] if history.uses_snapshots else objects.existing(clone_git(ws), [push.before])
        history.seen = [*(tip for tip in push.seen if tip not in shared), *shared]
        latest = objects.existing(clone_git(ws), history.seen[-1:])
        origin = {ws.origin: latest[0]} if latest else {}
        ref_store.assign(clone_git(ws), ref_store.all_refs(clone_git(ws), ws.origin), origin)
    history.save()
