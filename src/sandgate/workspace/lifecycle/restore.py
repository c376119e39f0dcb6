"""Gives a workspace a new git dir on the host, when its own is gone or cannot be trusted.

The old git dir is read only as data, and no git runs in it. No container may be running.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

from sandgate.base import logs, storage
from sandgate.base.filetree import git_dir
from sandgate.base.filetree.folder import Folder
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.git import index, lfs, objects, packs, ref_store, refs
from sandgate.git.commands import GitError, HostGit
from sandgate.git.refs import Refs
from sandgate.workspace import clone_config, integrity
from sandgate.workspace.checkpoints.store import Checkpoints
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.lifecycle import upgrade
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review.unsaved import UNRECOVERED
from sandgate.workspace.sync import reinit, safe_clone
from sandgate.workspace.sync import state as states
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.offer import from_listing
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer.importer import Importer
from sandgate.workspace.untrusted import make_writable, remove_tree


def _take_out(ws: Workspace, place: Path) -> None:
    """Move the clone's `.git`, and any renamed former `.git`, to the folder `place`."""
    suspects = [
        *([ws.git_dir] if os.path.lexists(ws.git_dir) else []),
        *integrity.renamed_git_dirs(ws),
    ]
    for suspect in suspects:
        place.mkdir(parents=True, exist_ok=True)
        if not suspect.is_symlink():
            make_writable(suspect)
        suspect.rename(place / ("current" if suspect == ws.git_dir else f"was-{suspect.name}"))


def _make_git_dir(ws: Workspace, original: Original) -> None:
    """Make a new git dir for the clone from the store.

    The store holds all that the agent was given, and the agent cannot write to it.
    """
    remove_tree(ws.git_dir)
    remove_tree(ws.paths.inbox)
    git = HostGit(ws.git_dir, ws.clone).initialise(ws.object_format)
    clone_config.write(ws, original.preferences)
    reinit.link_packs(ws.paths.store / "objects/pack", ws.git_dir / "objects/pack")
    stored = [file.name for file in lfs.folder_of(ws.paths.store).glob("??/??/*")]
    lfs.copy_between(stored, [lfs.folder_of(ws.paths.store)], lfs.folder_of(ws.git_dir))
    boundary = {*states.read(ws).given.shallow, *packs.read_shallow(ws.paths.shallow)}
    packs.write_shallow(ws.git_dir / "shallow", sorted(objects.existing(git, boundary)))
    integrity.seal(ws)


def _salvage(repo: AgentRepo, suspect: Path) -> tuple[Refs | None, dict[str, str], list[str]]:
    """Take what can be saved from an untrusted git dir, through the quarantine.

    Returns its HEAD and branches (None if HEAD's commit could not be taken), all the refs that were
    taken, and the names of the refs that were lost.
    """
    foreign = Folder(suspect)
    listing = git_dir.read(foreign)
    offer = from_listing(listing, Refs(repo.state.branches.agreed.head, {}))
    ours = {
        name: tip
        for name, tip in listing.refs.items()
        if name.startswith("refs/sandgate/") and refs.is_name(name) and refs.is_id(tip)
    }
    tips = offer.refs.tips | (offer.extras or {}) | ours
    refused = repo.take_from(foreign, tips)
    taken = {name: tip for name, tip in tips.items() if name not in refused}
    whole = offer.refs.commit in taken.values()
    branches = {name: tip for name, tip in offer.refs.branches.items() if name in taken}
    # Tags do not count as lost, since a pull brings them again.
    lost = [name for name in refused if not name.startswith("refs/tags/")]
    return Refs(offer.refs.head, branches) if whole else None, taken, lost


def _last_agreed(repo: AgentRepo, base: str | None) -> Refs:
    """The refs that both sides last agreed on, as far as the clone has their commits.

    If HEAD's commit is missing, HEAD goes to `base`. The next sync fetches the rest from the agent.
    """
    agreed = repo.state.branches.agreed
    present = objects.existing(repo.git, agreed.tips.values())
    branches = {name: tip for name, tip in agreed.branches.items() if tip in present}
    if agreed.commit in (None, *present) or not base:
        return Refs(agreed.head, branches)
    return (
        Refs(agreed.head, branches | {agreed.head: base})
        if agreed.attached
        else Refs(base, branches)
    )


def _restore_refs(repo: AgentRepo, original: Original, place: Path, reporter: Reporter) -> None:
    ws, git, state, history = repo.ws, repo.git, repo.state, TransferHistory.load(repo.ws)
    suspects = sorted(place.iterdir()) if place.exists() else []
    salvaged = [
        _salvage(repo, path) for path in suspects if path.is_dir() and not path.is_symlink()
    ]
    history.seen = objects.existing(git, history.seen)
    history.save()
    if history.seen:
        git.run("update-ref", ws.origin, history.seen[-1])
    elif tip := original.base_tip(ws):
        Importer(ws, original, history, reporter).bring(tip)
    present = objects.existing(git, state.given.refs.values())
    ref_store.assign(
        git, {}, {n: t for n, t in state.given.refs.items() if t in present and n != ws.origin}
    )

    checkpoints = Checkpoints(ws)
    latest = [
        each.commit for each in checkpoints.newest_first if each.tree == state.files.sample.tree
    ]
    for commit in filter(None, [*latest[:1], state.branches.agreed.commit]):
        # If this fails, the next sync fetches the commit from the agent.
        with logs.ignoring(GitError):
            checkpoints.copy_to_clone(commit)
    agreed = _last_agreed(repo, next(reversed(history.seen), None))
    # The agent's stashes and other extra refs are forgotten, so that a sync takes them again.
    repo.update(branches=states.Branches(agreed))
    host = next((found for found, _, _ in salvaged if found), agreed)
    ref_store.assign(git, {}, agreed.branches | host.branches)
    ref_store.point_head(git, host)
    for _, taken, lost in salvaged:
        for name, tip in taken.items():
            if name.startswith("refs/sandgate/"):
                git.run("update-ref", name, tip)
            elif not git.run(
                "for-each-ref", "--count=1", f"--contains={tip}", refs.HEADS, ws.origin
            ):
                ref_store.keep(git, refs.SAVED, "recovered", tip)
        if lost:
            (ws.tampered_git_dirs / UNRECOVERED).touch()
            reporter.warn(
                f"could not recover {list_briefly(lost)}; {place} still has what there is of it"
            )


def _restore_state(repo: AgentRepo, *, has_files: bool) -> None:
    git, state = repo.git, repo.state
    head, files = git.resolve("HEAD"), state.files
    if has_files:
        with index.editing(git) as draft:
            draft.run("read-tree", "--reset", "-i", head or objects.tree_of(git, None))
    if not has_files or not objects.existing(git, [state.submodules]):
        repo.update(submodules=None)
    if has_files and repo.ws.form == "shared":  # The upgrade takes the files as they are.
        states.write(repo.ws, repo.state)
        return
    present = objects.existing(git, [files.sample.commit, files.sample.tree, files.base])
    # The record of an earlier release has only the commit, and a checkpoint has only the tree.
    if files.sample.commit in present:
        sample = states.Sample(files.sample.commit, objects.tree_of(git, files.sample.commit))
    else:
        tree = files.sample.tree if files.sample.tree in present else objects.tree_of(git, head)
        sample = reinit.sample_of(git, tree, head)
    base = files.base if files.base in present else sample.tree
    repo.update(
        files=states.Files(sample, base, base, sample.tree), shown=state.shown.but(sample=None)
    )
    if isinstance(state.volume, states.Closed):
        repo.update(volume=states.InUse())
    if not has_files:
        reinit.check_out_given(repo)
    repo.update(rules=state.rules.but(unsafe_commits=[]))
    repo.hold_objects_anew()
    repo.save()
    safe_clone.guard_all_commits(repo)


def restore(ws: Workspace, reporter: Reporter) -> None:
    """Restore the clone. Every step can be repeated, so after a crash the next call finishes it."""
    original, file = Original.of(ws), ws.paths.restore_journal
    ws.clone.mkdir(parents=True, exist_ok=True)
    journal = storage.read(file, integrity.RestoreJournal)
    if not journal:
        journal = integrity.RestoreJournal(
            place=time.strftime("%Y%m%d-%H%M%S-") + os.urandom(2).hex(),
            has_files=integrity.has_files(ws),
        )
        storage.write(file, journal)
    place = ws.tampered_git_dirs / journal.place
    if not journal.taken_out:
        _take_out(ws, place)
    journal.taken_out, journal.by = True, integrity.THIS_PROCESS
    storage.write(file, journal)
    _make_git_dir(ws, original)
    for checkout in (ws.paths.host_pull_journal, ws.paths.former_showing_journal):
        checkout.unlink(missing_ok=True)  # These journals are of checkouts in the old git dir.
    repo = AgentRepo(ws.reread(), None)
    _restore_refs(repo, original, place, reporter)
    _restore_state(repo, has_files=journal.has_files)
    file.unlink()
    upgrade.finish_interrupted(ws, reporter)
    sync(ws, None)
    if place.exists():
        reporter.note(
            f"the sandbox clone has a clean git dir, with the work. The old one is in {place}:"
            " run no git there. If git or an IDE ran in the clone meanwhile, the agent's code"
            " may have run on this machine"
        )
    else:
        gone = (
            "" if journal.has_files else "; your edits that no sync had seen went with the old one"
        )
        reporter.warn(f"made the sandbox clone again, with the agent's work{gone}")
