"""Reverses a workspace's last push."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from msgspec import Struct

from sandgate.base import signals
from sandgate.base.errors import SandgateError, WouldLoseWork
from sandgate.base.text import count
from sandgate.git import objects, packs, ref_store, refs
from sandgate.git.objects import Change
from sandgate.workspace import integrity
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push

UNDONE = "refs/sandgate/undone/"


_MOST_AUDITED = 1000


class Landed(Struct, frozen=True):
    """One repository's part of a push."""

    ws: Workspace
    original: Original
    push: Push


def _last_in(ws: Workspace, original: Original) -> Push | None:
    # Undo's last step runs git in the clone. Check the clone first, so as not to stop halfway.
    integrity.check(ws)
    history = TransferHistory.load(ws)
    history.resolve_pending(original)
    return history.pushes[-1] if history.pushes and not history.pushes[-1].is_inherited else None


def _require_nothing_lost(ws: Workspace, original: Original, push: Push) -> None:
    git = TransferHistory.load(ws).with_archive(original)
    tip, expected = original.tip(push.branch), push.before if push.staged else push.after
    if tip != expected and not (tip == push.before and not push.staged):
        later = objects.commits(git, [tip], filter(None, [expected])) if tip else []
        raise WouldLoseWork(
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


def last_push(repositories: Sequence[Workspace], originals: Sequence[Original]) -> list[Landed]:
    """The push that undo would reverse. Refuses if undoing any part of it would lose later work."""
    pairs = zip(repositories, originals, strict=True)
    found = [
        Landed(ws, original, push) for ws, original in pairs if (push := _last_in(ws, original))
    ]
    if not found:
        raise SandgateError("this workspace has no push to undo")
    latest = max(landed.push.stamp for landed in found)
    parts = [landed for landed in found if landed.push.stamp == latest]
    for part in parts:
        with naming(part.ws):
            _require_nothing_lost(part.ws, part.original, part.push)
    return parts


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


def _changes_due(part: Landed) -> list[Change] | None:
    """The changes to the original's files, if it has the push checked out. Raises if it has edits."""
    original, push = part.original, part.push
    if not _is_there(part) or original.branch() != push.branch:
        return None
    git = TransferHistory.load(part.ws).with_archive(original)
    with naming(part.ws):
        changes = objects.changes(git, push.after, push.before)
        return original.checkouts.require_clear(changes, action="undo", hint="stash them first")


def _is_there(part: Landed) -> bool:
    """An undo that was interrupted may have moved the branch already."""
    return part.push.staged or part.original.tip(part.push.branch) == part.push.after


def _undo_part(part: Landed, due: list[Change] | None) -> str:
    ws, original, push = part.ws, part.original, part.push
    history = TransferHistory.load(ws)
    if not objects.existing(original.git, [push.after]):
        wanted = objects.revisions([push.after], filter(None, [push.start]))
        packs.copy_checked(history.with_archive(original), original.git, wanted)
    kept = ref_store.keep(original.git, UNDONE, ws.name, push.after)
    try:
        if _is_there(part):
            _take_back(original, push, due)
    except SandgateError:
        if _is_there(part):
            original.git.attempt("update-ref", "-d", kept)
        raise
    commits = objects.commits(original.git, [push.after], filter(None, (push.start, push.before)))
    ws.audit("undo", **push.for_audit, commits=[each.id for each in commits[-_MOST_AUDITED:]])
    _forget(ws, history, push)
    return kept


def take_back_at_once(ws: Workspace, original: Original) -> None:
    """Undo the part of a push that has just landed, since another part could not."""
    part = Landed(ws, original, TransferHistory.load(ws).pushes[-1])
    original.git.attempt("update-ref", "-d", _undo_part(part, _changes_due(part)))


def undo(
    repositories: Sequence[Workspace], originals: Sequence[Original], parts: Sequence[Landed]
) -> list[str]:
    """Reverse the push, and return the ref in each original that keeps the undone commits.

    Callers hold the locks of the workspaces and of the originals. If this is cut short between two
    repositories, the next undo finds the rest.
    """
    with signals.deferred():
        if last_push(repositories, originals) != list(parts):
            raise SandgateError("another push has landed meanwhile", "run undo again")
        due = [_changes_due(part) for part in parts]
        repositories[0].sandbox.landing_journal.unlink(missing_ok=True)
        return [_undo_part(*pair) for pair in zip(parts, due, strict=True)]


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
