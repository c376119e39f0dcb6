"""Brings the original's commits into the sandbox. Callers hold the workspace's lock."""

from __future__ import annotations

from typing import NamedTuple

from sandgate import signals
from sandgate.errors import SandgateError
from sandgate.report import Reporter
from sandgate.text import count
from sandgate.workspace import checkout, moves, objects, refs
from sandgate.workspace.combine import Conflict, combine, plain_committer
from sandgate.workspace.git import Runner
from sandgate.workspace.ledger import Ledger
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.side import AgentSide
from sandgate.workspace.sync import require_in_step, require_settled, sync
from sandgate.workspace.upstream import Importer


class Pulled(NamedTuple):
    how: str  # up-to-date, fast-forward, merge, replay or skipped
    commits: int
    head: str | None
    kept: str | None = None  # The ref that holds the tip that a replay left behind.


def fetch(
    ws: Workspace, runner: Runner | None, reporter: Reporter, action: str
) -> tuple[AgentSide, Original, Ledger, str | None]:
    require_settled(sync(ws, runner), action)
    original, ledger = Original.of(ws), Ledger(ws)
    ledger.resolve_pending(original)
    if tip := original.base_tip(ws):
        Importer(ws, original, ledger, reporter).bring(tip)
    # Syncing again hands origin/BASE to the agent, whatever happens next.
    return sync(ws, runner), original, ledger, tip


def _conflict_hint(ws: Workspace, conflict: Conflict) -> str:
    command = f"git merge origin/{ws.base}"
    if conflict.rewritten_from:
        command = f"git rebase --onto origin/{ws.base} {conflict.rewritten_from[:10]}"
    return (
        f"nothing changed; ask the agent to run `{command}` and resolve it, or do so in the clone"
    )


def pull(
    ws: Workspace, runner: Runner | None, reporter: Reporter, *, only_if_trivial: bool = False
) -> Pulled:
    """`only_if_trivial` goes ahead only when the sandbox has no commits of its own to join."""
    side, original, ledger, tip = fetch(ws, runner, reporter, "pull")
    git, head = side.git, require_in_step(side, "pull").commit
    if not tip:
        return Pulled("up-to-date", 0, head)
    theirs, commit = ledger.seen[-1], plain_committer(git)
    arriving = len(objects.commits(git, [theirs], filter(None, [head])))
    message = f"Merge the original's {ws.base}\n".encode(errors="replace")
    settled = ledger.settled(original, ws.base, tip)
    try:
        joined = combine(
            git,
            theirs,
            head,
            settled,
            commit,
            lambda tree: commit(tree, [head, theirs], message, {}),
        )
    except Conflict as conflict:
        conflict.hint = _conflict_hint(ws, conflict)
        raise
    if not joined.result or joined.result == head:
        return Pulled("up-to-date", 0, head)
    if only_if_trivial and joined.own:
        return Pulled("skipped", arriving, head)

    hint = "have them committed or stashed in the sandbox, then pull again"
    if not head or not joined.left_out:
        checkout.advance(side, head, joined.result, hint=hint)
        sync(ws, runner)
        return Pulled("merge" if joined.own else "fast-forward", arriving, joined.result)
    kept = moves.keep(git, refs.REPLACED, "pull", head)
    # Step through a commit that descends from HEAD: then git itself protects uncommitted files,
    # and refuses if the agent has committed meanwhile.
    step = objects.carrier(git, objects.tree_of(git, joined.result), head, joined.result)
    with signals.deferred():
        checkout.advance(side, head, step, hint=hint)
        checkout.writer(side).run("update-ref", "-m", "sandgate: pull", "HEAD", joined.result, step)
    sync(ws, runner)
    reporter.note(
        f"{count(joined.left_out, 'commit')} had been rewritten or dropped after crossing; the"
        f" sandbox's old tip is kept in the sandbox clone as {kept}"
    )
    return Pulled("replay", arriving, joined.result, kept)


def is_behind(ws: Workspace, original: Original) -> bool:
    """A cheap look: whether a pull could have anything to bring."""
    ledger, tip = Ledger(ws), original.base_tip(ws)
    if not tip or not ledger.seen or ledger.true_id(ledger.seen[-1]) != tip:
        return bool(tip)
    return not objects.contains(ws.git, "HEAD", ledger.seen[-1])


def rebase_onto(ws: Workspace, branch: str) -> Workspace:
    """Record another base branch. The next pull moves the sandbox's own commits onto it."""
    if not Original.of(ws).tip(branch):
        raise SandgateError(f"the original has no branch '{branch}'", "see `git branch` there")
    return ws.save(base=branch, detached=False)
