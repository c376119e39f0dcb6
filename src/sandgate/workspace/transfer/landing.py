"""Lands reviewed proposals in their originals: all of them, or none.

All that can be refused or be slow comes first, for every repository. Only then does a branch move.
For several repositories a journal names the moves, so that the next push can finish them.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec import Struct, structs

from sandgate.base import signals, storage
from sandgate.base.errors import SandgateError, WouldLoseWork
from sandgate.base.serialization import Json
from sandgate.git import lfs, objects, packs, refs
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.original import Original, changing_all
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.sync import checkout
from sandgate.workspace.transfer import undo
from sandgate.workspace.transfer.proposal import Proposal, PushRequest, check_target


class OriginalMoved(SandgateError):
    def __init__(self) -> None:
        super().__init__("the original changed during the review", "nothing landed; push again")


class Approved(Struct, frozen=True):
    """One repository's part of a push."""

    ws: Workspace
    original: Original
    bridge: HostGit
    proposal: Proposal
    for_audit: Json = {}


class _Move(Struct, frozen=True):
    slug: str
    push: Push
    checked_out: bool
    for_audit: Json


class _Journal(Struct):
    moves: list[_Move]


class _Due(Struct, frozen=True):
    ws: Workspace
    original: Original
    move: _Move
    changes: list[Change]  # Those that the original's files lack.


def _overwrite_hint(ws: Workspace) -> str:
    lead = ws.read_lead() if ws.sandbox.record.exists() else ws
    return f"commit or stash them, or run `agent-push{lead.flag} --branch agent/{lead.name}`"


def _require_way_clear(ws: Workspace, original: Original, git: HostGit, move: _Move) -> _Due:
    """`git` must see the objects of the push."""
    push, changes = move.push, []
    with naming(ws):
        checked_out = check_target(original, push.branch, PushRequest(staged=push.staged))
        if original.tip(push.branch) != push.before or checked_out != move.checked_out:
            raise OriginalMoved
        if checked_out:
            every = objects.changes(git, push.before, push.after)
            changes = original.checkouts.require_clear(
                every, action="push", hint=_overwrite_hint(ws)
            )
    return _Due(ws, original, move, changes)


def _copy_objects(part: Approved) -> None:
    ws, original, proposal, push = part.ws, part.original, part.proposal, part.proposal.push
    # Copy the LFS objects first. Without them the checkout would stop halfway, or would ask the
    # server that the agent's .lfsconfig names.
    sources = [lfs.folder_of(clone_git(ws).git_dir)]
    copied = lfs.copy_between(proposal.lfs_objects, sources, original.lfs[0])
    if lacking := proposal.lfs_objects - {path.name for path in copied}:
        raise SandgateError(
            f"the sandbox lacks the content of {len(lacking)} LFS file(s) that its commits name",
            "have the agent add those files again, and amend the commits",
        )
    history = TransferHistory.load(ws)
    landing = objects.revisions([push.after], filter(None, (push.start, push.before)))
    packs.copy_checked(part.bridge, original.git, landing)
    history.archive(part.bridge, landing)
    history.resolve_pending(original)
    history.true = proposal.true_ids | {own: history.true[own] for own in history.snapshots}
    history.save()


def _move_branch(due: _Due) -> None:
    git, push = due.original.git, due.move.push
    if not due.move.checked_out:
        name = refs.HEADS + push.branch
        git.run("update-ref", "-m", "sandgate: push", name, push.after, push.before or "")
        return
    with due.original.checkouts.undoable(due.changes, staged=push.staged):
        checkout.fast_forward(
            git.using(GIT_REFLOG_ACTION="sandgate: push"),
            push.after,
            action="push",
            hint=_overwrite_hint(due.ws),
            branch=push.branch,
            staged=push.staged,
        )


def _move_and_record(due: _Due) -> None:
    history = TransferHistory.load(due.ws)
    history.pending = structs.replace(due.move.push, seen=history.seen, at=int(time.time()))
    history.pending_for_audit = due.move.for_audit
    history.save()
    try:
        with naming(due.ws):
            _move_branch(due)
    finally:
        history.resolve_pending(due.original)


def _has_landed(ws: Workspace, original: Original, move: _Move) -> bool:
    history = TransferHistory.load(ws)
    history.resolve_pending(original)
    return any(push.stamp == move.push.stamp for push in history.pushes)


def _move_together(every: Sequence[_Due]) -> None:
    journal = every[0].ws.sandbox.landing_journal
    with signals.deferred():
        storage.write(journal, _Journal([due.move for due in every]))
        try:
            for due in every:
                _move_and_record(due)
        except (SandgateError, OSError):
            for due in reversed(every):
                if _has_landed(due.ws, due.original, due.move):
                    undo.take_back_at_once(due.ws, due.original)
            journal.unlink()
            raise
        journal.unlink()


def land(parts: Sequence[Approved]) -> None:
    """Copy the proposals' objects to the originals, and move their branches or stage the changes.

    Callers hold the workspaces' locks.
    """
    stamp, every = time.time_ns(), []
    with changing_all(parts[0].ws.home, [part.original for part in parts]):
        for part in parts:
            push = structs.replace(part.proposal.push, stamp=stamp)
            move = _Move(part.ws.slug, push, part.proposal.checked_out, part.for_audit)
            every.append(_require_way_clear(part.ws, part.original, part.bridge, move))
        for part in parts:
            with naming(part.ws):
                _copy_objects(part)
        if len(every) > 1:
            _move_together(every)
        else:
            _move_and_record(every[0])


def _is_still_wanted(ws: Workspace, original: Original, push: Push) -> bool:
    """False once a reset or a rewind has taken the work out, or `git gc` has dropped its copy."""
    has_work = push.source and objects.contains(clone_git(ws), "HEAD", push.source)
    return bool(has_work and objects.existing(original.git, [push.after]))


def finish_interrupted(repositories: Sequence[Workspace]) -> list[Workspace]:
    """Land the rest of a push that was cut short between two repositories, and return those.

    A push of which nothing has landed is forgotten. So is a part whose branch has moved since,
    or whose work the sandbox no longer has. Callers hold the workspaces' locks.
    """
    file, by_slug = repositories[0].sandbox.landing_journal, {ws.slug: ws for ws in repositories}
    journal = storage.read_unless_damaged(file, _Journal) or _Journal([])
    moves = [(by_slug[move.slug], move) for move in journal.moves if move.slug in by_slug]
    originals, finished = {ws.slug: Original.of(ws) for ws, _ in moves}, []
    with changing_all(repositories[0].home, list(originals.values())), signals.deferred():
        left = [(ws, move) for ws, move in moves if not _has_landed(ws, originals[ws.slug], move)]
        for ws, move in left if len(left) < len(moves) else ():
            original = originals[ws.slug]
            if not _is_still_wanted(ws, original, move.push):
                continue
            try:
                _move_and_record(_require_way_clear(ws, original, original.git, move))
            except OriginalMoved:
                continue
            except WouldLoseWork as error:
                error.cause += ", so a push that was cut short cannot be finished"
                undo_it = f"sandgate undo{repositories[0].flag}"
                error.hint = f"stash them and push again, or take the rest back with `{undo_it}`"
                raise
            finished.append(ws)
        file.unlink(missing_ok=True)
    return finished
