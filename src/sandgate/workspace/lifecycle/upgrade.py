"""Upgrades a workspace that was stored by a release without two-way sync.

Those releases also had shared workspaces, whose agent wrote the clone's files itself. This module
also finishes an upgrade or a rebuild that was interrupted. No container may be running.
"""

from __future__ import annotations

import os
import tarfile

from msgspec import Struct, structs

from sandgate.base import storage
from sandgate.base.report import Reporter
from sandgate.git import objects
from sandgate.git.refs import Refs
from sandgate.git.rollback import Checkouts
from sandgate.workspace import integrity
from sandgate.workspace.lifecycle.make_safe import make_safe
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import checkout, reinit, saving, syncing
from sandgate.workspace.sync import state as states
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles
from sandgate.workspace.untrusted import make_writable, remove_tree


class _FormerState(Struct):
    agreed: Refs = Refs("", {})
    given: dict[str, str] = {}
    stored: dict[str, str] = {}
    shallow: list[str] = []
    extras: dict[str, str] = {}
    refused: dict[str, str] = {}
    notices: list[str] = []
    filled: dict[str, str] = {}
    seen: dict[str, list[str]] = {}
    submodule_edits: list[str] = []
    busy: str = ""
    busy_tip: str | None = None
    damage: str = ""
    staged: str | None = None
    work: str | None = None
    shown: str | None = None
    obsolete: list[str] | None = None
    stale: bool = False
    seeding: bool = False
    unsynced: bool = False
    surveyed: bool | None = None


def _archive_shared_side(ws: Workspace) -> None:
    """Archive a shared workspace's files and the agent's git dir, to fill its new volume from."""

    def for_git_dir(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        borrowed = member.name == ".git/objects/info/alternates"
        return None if borrowed or member.isfifo() or member.name.endswith(".lock") else member

    paths = ws.paths
    make_writable(paths.shared_git_dir)
    with tarfile.open(paths.shared_archive, "w") as archive:
        host_git_dirs = (
            {ws.git_dir, *integrity.renamed_git_dirs(ws)} if ws.clone.is_dir() else set()
        )
        for file in set(ws.clone.glob("*")) - host_git_dirs:
            archive.add(file, file.name)
        archive.add(paths.shared_git_dir, ".git", filter=for_git_dir)
        for folder in ("objects/pack", "lfs"):  # What the agent's git dir borrowed from the store.
            if (paths.store / folder).exists():
                archive.add(paths.store / folder, f".git/{folder}")


def _volume(ws: Workspace, former: _FormerState) -> states.Volume:
    if ws.form == "mirrored":
        if former.stale:
            return states.Unfilled(former.obsolete)
        if former.seeding:
            return states.Refilling()
        return states.InUse() if former.unsynced or not former.surveyed else states.Closed()
    make_writable(ws.clone)
    if not ws.engine or not ws.paths.shared_git_dir.is_dir():
        return states.Unfilled()
    _archive_shared_side(ws)
    return states.Archived(integrity.has_files(ws), may_hold_more=not former.surveyed)


def _phase(former: _FormerState) -> states.Phase:
    if former.busy.endswith(" in the sandbox"):
        return states.Waiting("agent", former.busy.split()[0], former.busy_tip)
    return states.Damaged(former.damage) if former.damage else states.Following()


def convert_record(ws: Workspace) -> None:
    """Convert the earlier release's sync state to the present form.

    No git runs, since the clone may be gone or tampered with. `finish` fills in the ids of the
    trees later.
    """
    former = storage.read(ws.paths.former_sync_state, _FormerState, if_damaged=ws.how_to_start_over)
    if not former:
        return
    seen, base, is_shared = former.seen, former.shown or "", ws.form == "shared"
    sample = states.Sample(former.work or "", "")
    lists = ("clean_worktrees", "dirty_worktrees", "nested", "gitlinks", "beside")
    state = states.State(
        volume=_volume(ws, former),
        phase=_phase(former),
        branches=states.Branches(former.agreed, former.extras, former.staged, former.refused),
        files=states.Files(sample, base, base, base, unreadable=seen.get("unreadable", [])),
        given=states.Given(
            former.given, former.shallow, [], former.filled.get("clone" if is_shared else "agent")
        ),
        survey=states.Survey(
            **{name: seen.get(name, []) for name in lists},
            submodule_edits=former.submodule_edits,
            ignored=None,
        ),
        stored=former.stored,
        submodules=former.filled.get("clone"),
        notices=former.notices,
    )
    ws.paths.upgrading.touch()
    states.write(ws, state)
    ws.paths.former_sync_state.unlink()


def _fill_in_trees(repo: AgentRepo) -> None:
    git, files, paths = repo.git, repo.state.files, repo.ws.paths
    checkout.recover_on_host(repo)
    if repo.ws.form == "mirrored" and files.sample.commit:
        own = git.using(GIT_INDEX_FILE=str(git.git_dir / "sandgate-index"))
        (git.git_dir / "sandgate-index.lock").unlink(missing_ok=True)
        Checkouts(own, paths.former_showing_journal, position=lambda: files.base).recover()
        sample = structs.replace(files.sample, tree=objects.tree_of(git, files.sample.commit))
        repo.update_files(sample=sample, merged=sample.tree)
    elif not files.sample.tree:
        clone = CloneFiles(git)
        clone.copy_users_index()
        tree = clone.snapshot(objects.tree_of(git, git.resolve("HEAD")))
        sample = reinit.sample_of(git, tree, repo.state.branches.agreed.commit)
        repo.update(files=states.Files(sample, tree, tree, tree))
    repo.hold_objects_anew()
    repo.save()


def finish(ws: Workspace, reporter: Reporter) -> None:
    """Complete the upgrade, once the clone's git dir is sound. Every step can be repeated."""
    ws = ws.reread()
    repo = AgentRepo(ws, None)
    _fill_in_trees(repo)
    saving.agents_files(repo, repo.state.branches.agreed.head, "start", "before the upgrade")
    make_safe(repo, reporter, with_ignored=ws.form == "shared")
    if ws.form == "shared":
        reporter.note(
            "the agent's files now live in a volume, and the clone follows them both ways"
        )
    ws.save(form="mirrored")
    remove_tree(ws.paths.shared_git_dir.parent)
    os.unlink(ws.paths.upgrading)
    if not ws.paths.reinit_journal.exists():
        syncing.sync(ws, None)


def finish_interrupted(ws: Workspace, reporter: Reporter) -> None:
    """Finish any upgrade or rebuild that is pending. The caller holds the workspace's lock.

    If the clone is gone or tampered with, the rest waits until it has been restored.
    """
    convert_record(ws.reread())
    try:
        integrity.check(ws)
    except (integrity.CloneGone, integrity.Tampered):
        return
    if ws.paths.upgrading.exists():
        finish(ws, reporter)
    if ws.paths.reinit_journal.exists():
        reinit.finish(ws.reread())
