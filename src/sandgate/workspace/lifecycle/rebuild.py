"""Rebuilds a sandbox on snapshots when `hide` covers more, and saves the agent's work first.

Other commands that replace the agent's git dir also use `save_all_work`.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from sandgate.base.errors import SandgateError, WouldLoseWork
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs, may_match_more
from sandgate.git import objects, packs, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change
from sandgate.git.refs import Refs
from sandgate.workspace import hidden, secret_files
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import unsaved
from sandgate.workspace.sync import private, reinit, submodules
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.state import Archived, Unfilled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import snapshots, sparse


def require_nothing_at_risk(repo: AgentRepo) -> None:
    risks = [item.text for item in unsaved.find(repo).stranded if item.at_risk]
    if isinstance(repo.state.volume, Archived):
        risks.append("what the sandbox held before the upgrade")
    if risks:
        raise WouldLoseWork(
            "rebuilding the sandbox would lose work: " + "; ".join(risks),
            f"deal with it in `sandgate shell{repo.ws.flag}`, or run"
            f" `sandgate recreate{repo.ws.flag} --discard-work`",
        )


def save_all_work(ws: Workspace, reporter: Reporter, *, discard: bool) -> AgentRepo:
    """Get all that the agent has into the clone, or refuse."""
    repo = sync(ws, None, thorough=True)
    if not discard:
        require_nothing_at_risk(repo)
    extras = sorted(set(repo.state.branches.extras.values()))
    kept = ref_store.keep_all(repo.git, refs.SAVED, "agent", extras)
    kept += filter(None, [unsaved.keep_staged(repo, unsaved.find(repo))])
    if kept:
        reporter.note(
            f"the agent's stashes and other refs are kept in the clone: {list_briefly(kept)}"
        )
    return repo


def _given_changes(ws: Workspace, history: TransferHistory) -> list[Change]:
    git = clone_git(ws)
    tips = [*history.given, *ref_store.all_refs(git, ref_store.SUBMODULES).values()]
    return objects.changes_in(git, (commit.id for commit in objects.commits(git, tips)))


def _update_rules(
    ws: Workspace, history: TransferHistory, patterns: Sequence[str], reporter: Reporter
) -> list[str]:
    """Apply the new `hide` patterns to `history`, in memory only.

    Returns the paths that the sandbox has been given, and that are hidden from now on.
    """
    before, may_hide_more = Globs(history.hiding), may_match_more(patterns, history.hide)
    history.hide, was_judged, history.is_judged = list(patterns), history.is_judged, True
    if was_judged and not may_hide_more:
        return []
    given = _given_changes(ws, history)
    history.add_secret_files(
        secret_files.to_hide(ws, clone_git(ws), given, history.hiding, reporter)
    )
    now = Globs(history.hiding)
    return sorted(
        {change.path for change in given if change.path in now and change.path not in before}
    )


def _obsolete(repo: AgentRepo, hidden_files: list[str]) -> list[str] | None:
    """The paths that a rebuild must delete from the volume. None if it is to be emptied anyway."""
    state, inside = repo.state, f"{repo.ws.inside}/"
    earlier = state.volume.obsolete if isinstance(state.volume, Unfilled) else []
    if earlier is None:
        return None
    filled = objects.existing(repo.git, [state.given.submodules])
    of_submodules = objects.listing(repo.git, filled[0]) if filled else {}
    worktrees = (path for path in state.survey.clean_worktrees if path.startswith(inside))
    copies = (path.removeprefix(inside) for path in worktrees)
    return sorted({*earlier, *hidden_files, *of_submodules, *copies})


def _remake_on_snapshots(
    git: HostGit, history: TransferHistory, host: Refs, hide: Globs
) -> dict[str, str]:
    """Remake the sandbox's commits on snapshots. Returns the new id of each."""
    own = objects.commits(git, host.tips.values(), history.given)
    needed = {*host.tips.values(), *history.seen, *(p for c in own for p in c.parents)}
    from_original = needed - {commit.id for commit in own}
    true = {commit: history.true_id(commit) for commit in objects.existing(git, from_original)}
    history.uses_snapshots, history.true, history.snapshots = True, {}, []
    there, new = objects.existing(git, true.values()), {}
    for commit in sorted(true, key=lambda c: int(git.text("rev-list", "--count", c))):
        source = true[commit] if true[commit] in there else commit
        outside = sparse.outside_checkout(Original.of(history.ws), git, source, [commit])
        new[commit] = snapshots.make_snapshot(git, history, source, hide, outside)
    for found in own:
        shown = snapshots.without_hidden(git, found.id, hide)
        new[found.id] = objects.rewrite(git, found, shown, (new[p] for p in found.parents))
    return new


def apply_hide(
    ws: Workspace, patterns: Sequence[str], reporter: Reporter, *, running: bool
) -> None:
    """Bring the workspace in line with the `hide` setting."""
    history = TransferHistory.load(ws)
    if history.follows(patterns):
        return
    # Resolving a pending push saves the record. Do it first, since the stored record must not have
    # the new rules before the rebuild.
    if history.pending:
        history.resolve_pending(Original.of(ws))
    newly_hidden = _update_rules(ws, history, patterns, reporter)
    if not newly_hidden:
        history.save()
        return
    if running:
        raise SandgateError(
            f"`hide` now covers {list_briefly(newly_hidden)}, which the running sandbox already has",
            f"run `sandgate stop{ws.flag}`; the next command rebuilds the sandbox without it",
        )
    repo = save_all_work(ws, reporter, discard=False)
    private.require_none_in(repo, ref_store.read(repo.git)[0].tips.values())
    original, hide, (host, _) = Original.of(ws), Globs(history.hiding), ref_store.read(repo.git)
    # Drop any branch that only followed the default branch, since snapshots are made of the base
    # alone.
    followers = {*history.default_tips} - {*history.seen}
    own_branches = {n: t for n, t in host.branches.items() if t not in followers or n == host.head}
    host = Refs(host.head, own_branches)
    with bridge(ws, original) as git:
        new = _remake_on_snapshots(git, history, host, hide)
        wanted = objects.revisions(new.values())
        packs.pack_into(git, git.git_dir / "objects", repo.git.git_dir / "objects", wanted)
    for tip in host.tips.values():
        own = (commit.id for commit in objects.commits(repo.git, [tip], history.given))
        edited = sorted({c.path for c in objects.changes_in(repo.git, own) if c.path in hide})
        kept = ref_store.keep(repo.git, refs.SAVED if edited else refs.REPLACED, "unhidden", tip)
        if edited:
            reporter.warn(
                f"the sandbox's commits lose their changes to {list_briefly(edited)}; {kept} keeps them"
            )

    def renamed(commits: Sequence[str]) -> list[str]:
        return [new[commit] for commit in commits if commit in new]

    history.seen = renamed(history.seen)
    history.default_tips = renamed(history.default_tips)
    hidden.record(history, newly_hidden)
    history.pushes = [
        structs.replace(
            push,
            source=new.get(push.source or ""),
            picked=renamed(push.picked),
            seen=renamed(push.seen),
        )
        for push in history.pushes
    ]
    submodules.gather(ws, original, history.true_id(history.seen[-1]), history.hiding, Reporter())
    branches = {name: new[tip] for name, tip in host.branches.items()}
    files = [path for path in objects.listing(repo.git, repo.files()) if path in hide]
    obsolete = _obsolete(repo, files)
    target = Refs(new.get(host.head, host.head), branches)
    reinit.begin(
        repo,
        dropped=sorted({*files, *newly_hidden}),
        target=target,
        history=history,
        obsolete=obsolete,
    )
    if files:
        reporter.note(f"moved the clone's copies of {list_briefly(files)} to {ws.dropped_files}")
    reporter.warn(
        f"`hide` now covers {list_briefly(newly_hidden)}, so the sandbox was rebuilt on snapshots. An agent that ran"
        " here has had the chance to read and copy them: change any secret that they hold"
    )
