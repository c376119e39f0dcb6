"""Replaces the agent's side with a fresh one, through a journal so that a crash cannot halve it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from sandgate import records
from sandgate.git import index, objects, ref_store
from sandgate.git.refs import Refs
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import submodules
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.state import SyncState
from sandgate.workspace.untrusted import remove_tree

JOURNAL = "restart.json"


def repo_class(ws: Workspace) -> type[AgentRepo]:
    if ws.form == "mirrored":
        from sandgate.workspace.sync.mirrored import MirroredRepo

        return MirroredRepo
    from sandgate.workspace.sync.shared import SharedRepo

    return SharedRepo


def fresh_store(ws: Workspace) -> None:
    remove_tree(ws.store)
    remove_tree(ws.host / "inbox.git")
    (ws.store / "objects/pack").mkdir(parents=True)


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
            remove_tree(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)


def begin(
    ws: Workspace,
    *,
    dropped: list[str],
    withheld: list[str],
    target: Refs | None = None,
    history: records.Json | None = None,
) -> None:
    """With no container running, and everything of the agent's already in the clone."""
    if dropped:
        remove_tree(ws.dropped_files)
    journal = {"form": ws.form, "set_aside": dropped, "target": target, "ledger": history}
    records.write(ws.host / JOURNAL, journal | {"withheld": withheld})
    finish(ws)


def finish(ws: Workspace) -> None:
    """Every step can be repeated."""
    journal, git = records.read(ws.host / JOURNAL), ws.git
    ws = ws.save(form=journal["form"])
    set_aside(ws, journal["set_aside"])
    if journal["ledger"]:
        records.write(ws.host / "ledger.json", journal["ledger"])
        old = ref_store.all_refs(git, "refs/tags/", "refs/remotes/origin/")
        ref_store.assign(git, old, {ws.origin: journal["ledger"]["seen"][-1]})
    if journal["target"]:
        target = Refs(*journal["target"])
        ref_store.assign(git, ref_store.read(git)[0].branches, target.branches)
        ref_store.point_head(git, target)
        with index.editing(git) as draft:
            draft.run("read-tree", "--reset", "-i", target.commit or objects.tree_of(git, None))
    for unfinished in ws.host.glob("*-inside.json"):  # Checkouts in a tree that is going.
        unfinished.unlink()
    before = SyncState(ws)
    filled = {name: tip for name, tip in before.filled.items() if name == "clone"}
    records.write(ws.host / "sync.json", {"filled": filled, "notices": before.notices})
    fresh_store(ws)
    remove_tree(ws.agent_git)
    repo = repo_class(ws)(ws, None)
    submodules.place(repo, git.resolve(ref_store.SUBMODULES))
    repo.create(journal["withheld"])
    (ws.host / JOURNAL).unlink()
