"""Takes a sandbox from snapshots back to the true history, once that holds no hidden path."""

from __future__ import annotations

from msgspec import structs

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.git import objects, packs, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.refs import Refs
from sandgate.workspace import hidden
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.lifecycle import rebuild
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.sync import private, reinit
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.transfer import snapshots
from sandgate.workspace.transfer.importer import Importer


def _copy_history(ws: Workspace, importer: Importer, tips: list[str]) -> None:
    """Make a true commit for each tip, and copy the history behind them into the clone.

    A workspace that was made with `--depth` stays shallow.
    """
    history, original = importer.history, importer.original
    present = set(objects.existing(original.git, history.true.values()))
    known = [own for own, true in history.true.items() if true in present]
    boundary = sorted({*packs.read_shallow(ws.paths.shallow), *original.shallow()})
    with bridge(ws, original) as git:
        if {commit.id for commit in objects.commits(git, tips, known)} & set(history.snapshots):
            raise SandgateError(
                "a branch of the sandbox rests on a commit that the original no longer has",
                f"run `agent-pull{ws.flag}`, or delete that branch",
            )
        for tip in tips:
            snapshots.make_true_commits(git, history, tip, present)
        packs.write_shallow(git.shallow_file, boundary)
        wanted = objects.revisions(map(history.true_id, tips))
        left_out = importer.copy(git, wanted, git.git_dir / "objects")
    if left_out:
        stored = TransferHistory.load(ws)
        hidden.record(stored, (change.path for change in left_out))
        stored.save()
        raise SandgateError(hidden.explain(hidden.paths(stored), ws.flag))
    packs.write_shallow(importer.git.shallow_file, objects.existing(importer.git, boundary))
    importer.copy_lfs(wanted)


def _use_true_ids(git: HostGit, history: TransferHistory, original: Original) -> None:
    def renamed(commits: list[str]) -> list[str]:
        return objects.existing(git, map(history.true_id, commits))

    pushed = [push.source for push in history.surviving(original) if push.source]
    history.former += [*history.seen, *pushed]
    history.seen = renamed(history.seen)
    history.pushes = [
        structs.replace(
            push,
            source=push.source and history.true_id(push.source),
            picked=renamed(push.picked),
            seen=renamed(push.seen),
        )
        for push in history.pushes
    ]
    history.default_tips, history.hidden = [], None
    history.uses_snapshots, history.true, history.snapshots = False, {}, []


def restore_history(ws: Workspace, reporter: Reporter) -> None:
    """Replace the snapshots with the true history, if nothing is hidden any more.

    No container may be running. If something stands in the way, the snapshots stay.
    """
    history = TransferHistory.load(ws)
    if not history.uses_snapshots or hidden.paths(history) or not (ws.original / ".git").exists():
        return
    original, git = Original.of(ws), clone_git(ws)
    if original.partial:
        return
    host, _ = ref_store.read(git)
    importer = Importer(ws, original, history, reporter)
    try:
        private.require_none_in(AgentRepo(ws, None), host.tips.values())
        _copy_history(ws, importer, [*host.tips.values(), history.seen[-1]])
    except SandgateError as error:
        reporter.warn(f"the history does not come back: {error.summary}")
        return
    repo = rebuild.save_all_work(ws, reporter, discard=False)
    branches = {name: history.true_id(tip) for name, tip in host.branches.items()}
    target = Refs(history.true_id(host.head), branches)
    ref_store.keep_all(git, refs.REPLACED, "snapshots", host.tips.values())
    _use_true_ids(git, history, original)
    reinit.begin(repo, dropped=[], target=target, history=history)
    importer.bring(history.seen[-1])  # This brings the tags and the default branch.
    reporter.note("nothing is hidden any more, so the sandbox has the history again")
