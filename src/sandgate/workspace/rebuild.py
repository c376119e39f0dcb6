"""Starting the agent's side afresh: on request, in another form, or to hide more."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.config.globs import Globs
from sandgate.errors import SandgateError
from sandgate.report import Reporter
from sandgate.text import count, some
from sandgate.workspace import (
    losses,
    moves,
    objects,
    refs,
    restart,
    snapshots,
    standing,
    submodules,
)
from sandgate.workspace.git import HostGit
from sandgate.workspace.ledger import Ledger
from sandgate.workspace.model import Form, Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.refs import Refs
from sandgate.workspace.shared import Damaged
from sandgate.workspace.side import AgentSide
from sandgate.workspace.sync import side_of, sync


def _rescue(ws: Workspace, reporter: Reporter, *, discard: bool) -> AgentSide:
    """Get all that the agent has into the clone, or refuse."""
    try:
        side = sync(ws, None, thorough=True)
        risks = losses.unreachable_work(side)
    except Damaged as error:
        side, risks = side_of(ws, None), [error.cause]
    if risks and not discard:
        raise SandgateError(
            "rebuilding the sandbox would lose work: " + "; ".join(risks),
            f"deal with it in `sandgate shell{ws.flag}`, or run"
            f" `sandgate recreate{ws.flag} --discard-work`",
        )
    state = side.state
    tips = {*state.extras.values(), *([state.work] if state.paused and state.work else [])}
    if kept := [moves.keep(side.git, refs.SAVED, "agent", tip) for tip in sorted(tips)]:
        reporter.note(f"the agent's stashes and other refs are kept in the clone: {some(kept)}")
    return side


def recreate(ws: Workspace, form: Form, reporter: Reporter, *, discard: bool) -> Workspace:
    """Keeps commits and uncommitted files. No container may be running."""
    side = _rescue(ws, reporter, discard=discard)
    private, dropped = side.private(), []
    # Ignored files in a mirrored clone are the user's own, and stay unless it becomes shared.
    if "shared" in (ws.form, form):
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        dropped = [path.rstrip("/") for path in side.git.fields("ls-files", *options)]
        dropped += set(private) - set(side.git.fields("ls-files", "-z"))
        nested = standing.nested_repositories(ws.clone, everywhere=True)
        dropped += [f"{folder}/.git" for folder in nested]
    restart.begin(ws._replace(form=form), set_aside=dropped, withheld=private)
    if dropped:
        reporter.note(f"moved {count(len(dropped), 'ignored path')} to {ws.attic}: {some(dropped)}")
    return ws.reread()


def exposed(ws: Workspace, patterns: Sequence[str]) -> list[str]:
    """Paths that the sandbox has been given, and that `patterns` newly hide."""
    ledger, git = Ledger(ws), ws.git
    if not (added := [pattern for pattern in patterns if pattern not in ledger.hide]):
        return []
    given = objects.commits(git, [*ledger.seen, *moves.all_refs(git, moves.SUBMODULES).values()])
    changes, hide = objects.changes_in(git, (commit.id for commit in given)), Globs(added)
    return sorted(path for path in {change.path for change in changes} if path in hide)


def _without(git: HostGit, ledger: Ledger, host: Refs, hide: Globs) -> dict[str, str]:
    """Remake the sandbox's commits on snapshots. Returns the new id of each."""
    own = objects.commits(git, host.tips.values(), ledger.seen)
    needed = {*host.tips.values(), *ledger.seen, *(p for c in own for p in c.parents)}
    upstream = needed - {commit.id for commit in own}
    true = {commit: ledger.true_id(commit) for commit in objects.existing(git, upstream)}
    ledger.uses_snapshots, ledger.true, ledger.snapshots = True, {}, []
    there, new = objects.existing(git, true.values()), {}
    for commit in sorted(true, key=lambda c: int(git.text("rev-list", "--count", c))):
        source = true[commit] if true[commit] in there else commit
        new[commit] = snapshots.inward(git, ledger, source, hide)
    for found in own:
        tree = snapshots.without_hidden(git, found.id, hide)
        new[found.id] = objects.rewrite(git, found, tree, (new[p] for p in found.parents))
    return new


def apply_hide(
    ws: Workspace, patterns: Sequence[str], reporter: Reporter, *, running: bool
) -> None:
    """Bring the workspace in line with the `hide` setting."""
    ledger = Ledger(ws)
    if ledger.hide == list(patterns):
        return
    if not (seen := exposed(ws, patterns)):
        ledger.hide = list(patterns)
        ledger.save()
        return
    if running:
        raise SandgateError(
            f"`hide` now covers {some(seen)}, which the running sandbox already has",
            f"run `sandgate stop{ws.flag}`; the next command rebuilds the sandbox without it",
        )
    side = _rescue(ws, reporter, discard=False)
    original, hide, (host, _) = Original.of(ws), Globs(patterns), moves.read(side.git)
    ledger.resolve_pending(original)
    with bridge(ws, original) as git:
        new = _without(git, ledger, host, hide)
        wanted = objects.revisions(new.values())
        objects.pack_into(git, git.git_dir / "objects", side.git.git_dir / "objects", wanted)
    for tip in host.tips.values():
        own = (commit.id for commit in objects.commits(side.git, [tip], ledger.seen))
        edited = sorted({c.path for c in objects.changes_in(side.git, own) if c.path in hide})
        kept = moves.keep(side.git, refs.SAVED if edited else refs.REPLACED, "unhidden", tip)
        if edited:
            reporter.warn(
                f"the sandbox's commits lose their changes to {some(edited)}; {kept} keeps them"
            )

    def renamed(commits: Sequence[str]) -> list[str]:
        return [new[commit] for commit in commits if commit in new]

    ledger.hide, ledger.seen = list(patterns), renamed(ledger.seen)
    ledger.pushes = [
        p._replace(source=new.get(p.source or ""), picked=renamed(p.picked), seen=renamed(p.seen))
        for p in ledger.pushes
    ]
    submodules.gather(ws, original, ledger.true_id(ledger.seen[-1]), hide, Reporter())
    branches = {name: new[tip] for name, tip in host.branches.items()}
    files = [path for path in objects.listing(side.git, side.files()) if path in hide]
    target = Refs(new.get(host.head, host.head), branches)
    restart.begin(
        ws,
        set_aside=sorted({*files, *seen}),
        withheld=side.private(),
        target=target,
        ledger=ledger.record(),
    )
    if files:
        reporter.note(f"moved the clone's copies of {some(files)} to {ws.attic}")
    reporter.warn(
        f"`hide` now covers {some(seen)}, so the sandbox was rebuilt on snapshots. An agent that ran"
        " here has had the chance to read and copy them: change any secret that they hold"
    )
