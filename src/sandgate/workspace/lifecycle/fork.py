"""Fills a new clone from another workspace. The caller has locked and synced that workspace."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from sandgate.base import storage
from sandgate.base.report import Reporter
from sandgate.git import packs, ref_store, refs
from sandgate.git.refs import HEADS, Refs
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review import unsaved
from sandgate.workspace.sync import private, reinit
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_settled


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link a file if possible. Git never changes an object's file, so clones can share it."""
    try:
        os.link(source, target)
    except OSError:
        # A file that has gone was a temporary file of the user's git.
        with suppress(FileNotFoundError):
            shutil.copyfile(source, target)


def _copy_objects(source: Path, target: Path) -> None:
    if source.exists():
        skipped = shutil.ignore_patterns("info", "tmp*")
        shutil.copytree(
            source, target, copy_function=_link_or_copy, ignore=skipped, dirs_exist_ok=True
        )


def _copy_history(source: Workspace, ws: Workspace) -> None:
    """Copy the record of pulls and pushes, so that the fork does not push the same work again.

    The fork cannot undo the source's pushes, and does not take over its pull request.
    """
    history = TransferHistory.load(source)
    history.resolve_pending(Original.of(source))
    history.pushes = [
        structs.replace(push, is_inherited=True, is_for_review=False) for push in history.pushes
    ]
    storage.write(ws.paths.transfer_history, history.record)
    _copy_objects(source.paths.pushed_objects, ws.paths.pushed_objects)
    with suppress(FileNotFoundError):
        shutil.copyfile(source.paths.authors, ws.paths.authors)


def _renamed(host: Refs, old: str, new: str) -> Refs:
    is_taken = any(f"{name}/".startswith(f"{new}/") for name in host.branches)
    if host.head != old or is_taken:
        return host
    return Refs(new, {new if name == old else name: tip for name, tip in host.branches.items()})


def _files(source: AgentRepo, reporter: Reporter) -> str:
    found = unsaved.find(source)
    left = [item.text for item in found.stranded]
    left += ["stashes, and commits that are on no branch"] if source.state.branches.extras else []
    for text in left:
        reporter.warn(f"the fork lacks {text}")
    return unsaved.committable(source, found, "fork")


def populate_from(source: AgentRepo, repo: AgentRepo, reporter: Reporter) -> str:
    """Give the new clone the source's objects and refs. Returns the tree of the source's files."""
    ws, git = repo.ws, repo.git
    host = require_settled(source, "fork")
    private.require_none_in(source, host.tips.values())
    files = _files(source, reporter)
    for folder in ("objects", "lfs/objects"):
        _copy_objects(source.git.git_dir / folder, git.git_dir / folder)
    packs.write_shallow(git.shallow_file, packs.read_shallow(source.git.shallow_file))
    _copy_history(source.ws, ws)

    host = _renamed(host, HEADS + source.ws.own_branch, HEADS + ws.own_branch)
    others = ref_store.read(source.git)[1] | ref_store.all_refs(source.git, refs.REPLACED)
    ref_store.assign(git, {}, host.branches | others)
    ref_store.point_head(git, host)
    reinit.check_out_given(repo)
    repo.update(rules=repo.state.rules.but(users_versions=source.state.rules.users_versions))
    return files
