"""Makes and removes workspaces. The record is written last and removed first."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from msgspec import Struct

from sandgate.base import locks
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.schema import Settings
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.refs import HEADS, Refs
from sandgate.workspace import clone_config, identity, integrity, lookup, moved
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import DEFAULT, Lead, Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync import reinit
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.transfer.importer import Importer
from sandgate.workspace.untrusted import remove_tree


class NewWorkspace(Struct, frozen=True):
    name: str = DEFAULT
    branch: str | None = None
    depth: int | None = None
    scratch: bool = False  # Makes an unlisted workspace.
    scratch_tip: str | None = None  # The one commit that such a workspace holds, if any.
    # Fills the clone's refs and files, in place of a checkout. Returns the agent's files.
    populate: Callable[[AgentRepo], str] | None = None
    # The workspace to fork. The new one takes its base, and `populate` brings all the history.
    fork_of: Workspace | None = None
    lead: Lead | None = None


def _base(original: Original, recipe: NewWorkspace) -> tuple[str, str | None, bool]:
    """The base branch, its tip, and whether the original is detached."""
    if recipe.fork_of:
        return recipe.fork_of.base, None, recipe.fork_of.detached
    current = original.branch()
    if recipe.scratch:
        return current or "main", recipe.scratch_tip, False
    if not (branch := recipe.branch or current):
        return f"agent/{recipe.name}", original.git.resolve("HEAD"), True
    tip = original.tip(branch)
    if not tip and branch != current:
        raise SandgateError(f"the original has no branch '{branch}'", "see `git branch` there")
    return branch, tip, False


def _fill(
    ws: Workspace,
    original: Original,
    tip: str | None,
    settings: Settings,
    recipe: NewWorkspace,
    reporter: Reporter,
) -> None:
    clone_config.write(ws, original.preferences)
    integrity.seal(ws)
    moved.remember(ws)
    git, history = clone_git(ws), TransferHistory.load(ws)
    reinit.fresh_store(ws)
    history.hide, history.is_judged = list(settings.hide), True
    history.save()
    head = HEADS + ws.own_branch
    repo = AgentRepo(ws, None, reinit.first_state(git))
    ref_store.point_head(git, Refs(head, {}))
    if tip:
        commit = Importer(ws, original, history, reporter).bring(tip, depth=recipe.depth)
        git.run("update-ref", head, commit)
        # A new clone holds only what the agent is to get, so the store can share its packs.
        if not (git.git_dir / "lfs").exists():
            reinit.link_packs(git.git_dir / "objects/pack", ws.paths.store / "objects/pack")
            repo.update(stored={head: commit})
    if recipe.populate:
        files = recipe.populate(repo)
    else:
        reinit.check_out_given(repo)
        files = objects.tree_of(git, git.resolve("HEAD"))
    reinit.give_files(repo, files)
    if not recipe.populate and not ws.scratch:
        ws.paths.untouched.touch()


def create(
    home: Home, original: Original, settings: Settings, recipe: NewWorkspace, reporter: Reporter
) -> Workspace:
    """Make a workspace. If another command has just made the same one, return that instead."""
    slug = lookup.slug_for(home, original.path, recipe.name)
    work_dir = (settings.work_dir or home.default_work_dir).resolve()
    if work_dir.is_relative_to(original.path):
        raise UsageError(
            f"the work directory {work_dir} is inside the repository",
            "set `work_dir` to a folder outside it",
        )
    base, tip, detached = _base(original, recipe)
    if not refs.is_name(HEADS + base):
        raise UsageError(f"'{base}' is not a branch's name")
    ws = Workspace(
        home=home,
        slug=slug,
        name=recipe.name,
        original=original.path,
        clone=work_dir / slug,
        base=base,
        created=time.time(),
        object_format=original.object_format,
        detached=detached,
        scratch=recipe.scratch,
        lead=recipe.lead,
    )
    home.make(home.locks)
    with locks.hold_and_remove(home.creation_lock(slug), locks.Rank.CREATION):
        done = Workspace.read(home, ws.paths.record)
        if done:
            return done
        leftover = Workspace.read(home, ws.paths.unfinished_record)
        if leftover:
            erase(leftover)
        if os.path.lexists(ws.clone):
            raise SandgateError(
                f"{ws.clone} exists, and Sandgate has no record of it",
                "move it elsewhere; `sandgate init --adopt FOLDER` then takes its work",
            )
        if not ws.scratch:
            identity.confirm(
                home, original.path, original.git, tip, moved.fingerprint(original.path)
            )
        try:
            ws.paths.host.mkdir(parents=True, exist_ok=True)
            ws.write(ws.paths.unfinished_record)
            HostGit(ws.git_dir, ws.clone).initialise(ws.object_format)
            _fill(ws, original, tip, settings, recipe, reporter)
        except BaseException:
            erase(ws)
            raise
        ws.write(ws.paths.unfinished_record)
        ws.paths.unfinished_record.rename(ws.paths.record)
    return ws


def erase(ws: Workspace) -> None:
    """Delete a workspace's files. An interrupted removal is finished by `gc` or `init`."""
    record = ws.paths.record
    if record.exists():
        record.rename(ws.paths.unfinished_record)
    for folder in (
        ws.clone,
        ws.dropped_files,
        ws.tampered_git_dirs,
        ws.paths.folder,
    ):
        remove_tree(folder)
