"""Moves a workspace to another base branch, all or nothing. Callers hold the workspace's lock."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import logs, signals, storage
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import HostGit, Runner
from sandgate.git.merges import Conflict
from sandgate.git.objects import Commit
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import pull


class _Journal(Struct):
    new_base: str
    # The remaining fields hold the state before the change, so that it can be undone.
    head: str | None
    seen: list[str]
    given: dict[str, str]
    old_base: str = ""
    pushes: list[Push] | None = None
    was_moving: bool = False


def _given_refs(git: HostGit) -> dict[str, str]:
    return ref_store.all_refs(git, refs.ORIGIN, ref_store.SUBMODULES)


def _rename_branch(git: HostGit, history: TransferHistory, old: str, new: str) -> None:
    """If HEAD's branch is named after the old base, name it after the new base.

    Nothing is renamed if a branch of the new name holds other work.
    """
    if ref_store.head_of(git) != refs.HEADS + old:
        return
    taken = git.resolve(refs.HEADS + new)
    if taken and objects.commits(git, [taken], [*history.given, "HEAD"]):
        return
    if not git.attempt("branch", "-M", "--", old, new).code:
        default_tip = git.resolve(refs.ORIGIN + old)
        if default_tip:
            git.attempt("update-ref", refs.HEADS + old, default_tip, "")


def _finish(
    ws: Workspace, runner: Runner | None, journal: _Journal, *, in_conflict: bool = False
) -> Workspace:
    ws = ws.save(base=journal.new_base, detached=False)
    git, history = clone_git(ws), TransferHistory.load(ws)
    if history.seen and objects.contains(git, "HEAD", history.seen[-1]) and not in_conflict:
        history.finish_moving()
        history.save()
    _rename_branch(git, history, journal.old_base, journal.new_base)
    ws.paths.base_journal.unlink()
    sync(ws, runner)
    return ws


def settle(ws: Workspace, runner: Runner | None) -> Workspace:
    """Finish an interrupted change of base if HEAD has moved onto the new base, or else undo it."""
    ws, journal = ws.reread(), storage.read(ws.paths.base_journal, _Journal)
    if not journal:
        return ws
    git = sync(ws, runner).git
    head, new_tip = git.resolve("HEAD"), git.resolve(refs.ORIGIN + journal.new_base)
    has_moved = head and new_tip and head != journal.head and objects.contains(git, head, new_tip)
    history = TransferHistory.load(ws)
    if ws.base == journal.new_base or (has_moved and history.seen[-1:] == [new_tip]):
        return _finish(ws, runner, journal)
    present = objects.existing(git, journal.given.values())
    ref_store.assign(
        git, _given_refs(git), {n: t for n, t in journal.given.items() if t in present}
    )
    history.seen, history.is_moving = journal.seen, journal.was_moving
    history.pushes = history.pushes if journal.pushes is None else journal.pushes
    history.save()
    ws.paths.base_journal.unlink()
    sync(ws, runner)
    return ws


def change(ws: Workspace, runner: Runner | None, reporter: Reporter, branch: str) -> pull.Pulled:
    """Pull from `branch`, and keep it as the base.

    If the pull conflicts, the base still changes, so that the conflict can be resolved against the
    new base.
    """
    original = Original.of(ws)
    if not original.tip(branch):
        raise SandgateError(f"the original has no branch '{branch}'", "see `git branch` there")
    repo, history = sync(ws, runner), TransferHistory.load(ws)
    head = require_settled(repo, "pull").commit
    history.resolve_pending(original)
    journal = _Journal(
        branch,
        head,
        history.seen,
        _given_refs(repo.git),
        ws.base,
        history.pushes,
        history.is_moving,
    )
    storage.write(ws.paths.base_journal, journal)
    try:
        history.close_pushes(original)
        history.save()
        pulled = pull.pull(ws.changed(base=branch, detached=False), runner, reporter)
    except Conflict:
        _finish(ws, runner, journal, in_conflict=True)
        raise
    except BaseException:
        # If this cleanup fails, the next command does it.
        with (
            signals.deferred(),
            logs.ignoring(SandgateError, OSError),
        ):
            settle(ws, runner)
        raise
    else:
        _finish(ws, runner, journal)
    finally:
        if ws.reread().base == branch:
            reporter.note(f"the base branch is now {branch}: pull reads it, and push lands on it")
    return pulled


def commits_to_carry(ws: Workspace) -> list[Commit]:
    """The commits that a change of base would take along."""
    git, original, history = clone_git(ws), Original.of(ws), TransferHistory.load(ws)
    history.close_pushes(original)
    settled = history.settled(original, ws.base, None)
    own = objects.commits(git, filter(None, [git.resolve("HEAD")]), settled.histories)
    return [found for found in own if found.id not in settled.singles and len(found.parents) < 2]
