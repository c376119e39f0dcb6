"""Replaces the agent's side with a fresh one, through a journal so that a crash cannot halve it."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path

from msgspec import Struct, field

from sandgate import storage
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.refs import Refs
from sandgate.workspace.history import HistoryRecord
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Form, Workspace
from sandgate.workspace.sync import submodules
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.mirrored import MirroredRepo
from sandgate.workspace.sync.shared import SharedRepo
from sandgate.workspace.sync.state import SyncRecord, SyncState
from sandgate.workspace.untrusted import remove_tree


class _Journal(Struct):
    form: Form
    set_aside: list[str]
    withheld: list[str]
    target: Refs | None
    history: HistoryRecord | None = field(name="ledger")
    obsolete: list[str] | None = None


def repo_class(ws: Workspace) -> type[AgentRepo]:
    return MirroredRepo if ws.form == "mirrored" else SharedRepo


def fresh_store(ws: Workspace) -> None:
    remove_tree(ws.paths.store)
    remove_tree(ws.paths.inbox)
    (ws.paths.store / "objects/pack").mkdir(parents=True)


def link_packs(source: Path, folder: Path) -> None:
    for file in source.iterdir():
        target = folder / file.name
        try:
            os.link(file, target)
        except OSError:
            shutil.copyfile(file, target)


def set_aside(ws: Workspace, paths: list[str]) -> None:
    for path in paths:
        source = ws.clone / path
        if os.path.lexists(source) and source.parent.resolve() == source.parent:
            target = ws.dropped_files / path
            if os.path.lexists(target):
                target.rename(f"{target}.{time.time_ns()}")
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)


def begin(
    ws: Workspace,
    *,
    dropped: list[str],
    withheld: list[str],
    target: Refs | None = None,
    history: HistoryRecord | None = None,
    obsolete: list[str] | None = None,
) -> None:
    """With no container running, and everything of the agent's already in the clone.

    With `obsolete`, a mirrored agent keeps its ignored files, and loses only those paths.
    """
    if dropped and obsolete is None:
        remove_tree(ws.dropped_files)
    storage.write(
        ws.paths.restart_journal, _Journal(ws.form, dropped, withheld, target, history, obsolete)
    )
    finish(ws)


def finish(ws: Workspace) -> None:
    """Every step can be repeated."""
    journal, git = storage.read(ws.paths.restart_journal, _Journal), clone_git(ws)
    assert journal
    ws = ws.save(form=journal.form)
    set_aside(ws, journal.set_aside)
    if journal.history:
        storage.write(ws.paths.transfer_history, journal.history)
        old = ref_store.all_refs(git, "refs/tags/", refs.ORIGIN)
        ref_store.assign(git, old, {ws.origin: journal.history.seen[-1]})
    target = journal.target
    if target:
        ref_store.assign(git, ref_store.read(git)[0].branches, target.branches)
        ref_store.point_head(git, target)
        with index.editing(git) as draft:
            draft.run("read-tree", "--reset", "-i", target.commit or objects.tree_of(git, None))
    for unfinished in (ws.paths.inside_pull_journal, ws.paths.sending_journal):
        unfinished.unlink(missing_ok=True)  # These checkouts were in a tree that is going.
    before = SyncState(ws)
    filled = {name: tip for name, tip in before.filled.items() if name == "clone"}
    storage.write(
        ws.paths.sync_state,
        SyncRecord(filled=filled, notices=before.notices, obsolete=journal.obsolete),
    )
    fresh_store(ws)
    remove_tree(ws.paths.agent_git)
    repo = repo_class(ws)(ws, None)
    submodules.place(repo, git.resolve(ref_store.SUBMODULES))
    repo.create(journal.withheld)
    ws.paths.restart_journal.unlink()
