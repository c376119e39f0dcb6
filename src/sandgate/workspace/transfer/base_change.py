"""Moves a workspace to another base branch, all or nothing. Callers hold the workspace's lock."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from sandgate import signals, storage
from sandgate.errors import SandgateError
from sandgate.git import objects, ref_store, refs
from sandgate.git.combine import Conflict
from sandgate.git.commands import HostGit, Runner
from sandgate.report import Reporter
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.syncing import require_settled, sync
from sandgate.workspace.transfer import pull


class _Journal(Struct):
    new_base: str
    # How things stood before.
    head: str | None
    seen: list[str]
    given: dict[str, str]


def _given(git: HostGit) -> dict[str, str]:
    return ref_store.all_refs(git, refs.ORIGIN, ref_store.SUBMODULES)


def _finish(ws: Workspace, runner: Runner | None, branch: str) -> Workspace:
    ws = ws.save(base=branch, detached=False)
    ws.paths.base_journal.unlink()
    sync(ws, runner)
    return ws


def settle(ws: Workspace, runner: Runner | None) -> Workspace:
    """A change that was cut short is finished if HEAD has moved onto the new base, or else undone."""
    ws, journal = ws.reread(), storage.read(ws.paths.base_journal, _Journal)
    if not journal:
        return ws
    git = sync(ws, runner).git
    head, new_tip = git.resolve("HEAD"), git.resolve(refs.ORIGIN + journal.new_base)
    has_moved = head and new_tip and head != journal.head and objects.contains(git, head, new_tip)
    history = TransferHistory(ws)
    if ws.base == journal.new_base or (has_moved and history.seen[-1:] == [new_tip]):
        return _finish(ws, runner, journal.new_base)
    present = objects.existing(git, journal.given.values())
    ref_store.assign(git, _given(git), {n: t for n, t in journal.given.items() if t in present})
    history.seen = journal.seen
    history.save()
    ws.paths.base_journal.unlink()
    sync(ws, runner)
    return ws


def change(ws: Workspace, runner: Runner | None, reporter: Reporter, branch: str) -> pull.Pulled:
    """Pull from `branch`, and keep it as the base. A conflict is handed over on the new base."""
    if not Original.of(ws).tip(branch):
        raise SandgateError(f"the original has no branch '{branch}'", "see `git branch` there")
    repo = sync(ws, runner)
    head = require_settled(repo, "pull").commit
    journal = _Journal(branch, head, TransferHistory(ws).seen, _given(repo.git))
    storage.write(ws.paths.base_journal, journal)
    try:
        pulled = pull.pull(ws.changed(base=branch, detached=False), runner, reporter)
    except Conflict:
        _finish(ws, runner, branch)
        raise
    except BaseException:
        with signals.deferred(), suppress(SandgateError, OSError):  # Or the next command does it.
            settle(ws, runner)
        raise
    else:
        _finish(ws, runner, branch)
    finally:
        if ws.reread().base == branch:
            reporter.note(f"the base branch is now {branch}: pull reads it, and push lands on it")
    return pulled
