"""Brings the original's commits into the sandbox. Callers hold the workspace's lock."""

from __future__ import annotations

from contextlib import AbstractContextManager

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.text import count
from sandgate.git import objects
from sandgate.git.combine import combine, plain_committer
from sandgate.git.commands import Runner
from sandgate.git.merges import Conflict
from sandgate.workspace import hidden
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync import checkout
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_in_step, require_settled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer.importer import Importer


class Pulled(Struct, frozen=True):
    how: str  # up-to-date, fast-forward, merge, replay or skipped
    commits: int
    head: str | None
    kept: str | None = None  # The ref that holds the tip that a replay left behind.


def fetch(
    ws: Workspace, runner: Runner | None, reporter: Reporter, action: str
) -> tuple[AgentRepo, Original, TransferHistory, str | None]:
    repo = sync(ws, runner)
    require_settled(repo, action)
    original, history = Original.of(ws), TransferHistory.load(ws)
    history.resolve_pending(original)
    if tip := original.base_tip(ws):
        Importer(ws, original, history, reporter).bring(tip)
    # Syncing again hands origin/BASE to a running agent, whatever happens next.
    return sync(ws, runner) if runner else repo, original, history, tip


def command_to_resolve(ws: Workspace, conflict: Conflict) -> str:
    if conflict.rewritten_from:
        return f"git rebase --onto origin/{ws.base} {conflict.rewritten_from[:10]}"
    return f"git merge origin/{ws.base}"


def _conflict_hint(ws: Workspace, conflict: Conflict) -> str:
    return (
        f"nothing changed; `agent-pull{ws.flag} --resolve` hands it to the agent, or run"
        f" `{command_to_resolve(ws, conflict)}` in the clone"
    )


def pull(
    ws: Workspace, runner: Runner | None, reporter: Reporter, *, only_if_trivial: bool = False
) -> Pulled:
    """Fetch the base branch, and join it with the sandbox's HEAD.

    With `only_if_trivial`, the join is skipped if the sandbox has commits of its own.
    """
    repo, original, history, tip = fetch(ws, runner, reporter, "pull")
    git, head = repo.git, require_in_step(repo, "pull").commit
    if not tip:
        return Pulled("up-to-date", 0, head)
    theirs, commit = history.seen[-1], plain_committer(git)
    arriving = len(objects.commits(git, [theirs], filter(None, [head])))
    message = f"Merge the original's {ws.base}\n".encode(errors="replace")
    settled = history.settled(original, ws.base, tip)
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
        checkout.advance(repo, head, joined.result, hint=hint)
        sync(ws, runner)
        return Pulled("merge" if joined.own else "fast-forward", arriving, joined.result)
    kept = checkout.replace_head(repo, head, joined.result, action="pull", hint=hint)
    sync(ws, runner)
    # During a change of base, the user expects the old base's commits to be left out.
    if not ws.paths.base_journal.exists():
        reporter.note(
            f"{ws.base} no longer has {count(joined.left_out, 'commit')} of the sandbox, as after a"
            f" squash or a rebase; the sandbox clone keeps its old tip as {kept}"
        )
    return Pulled("replay", arriving, joined.result, kept)


def _is_behind(ws: Workspace, original: Original) -> bool:
    """A cheap test of whether a pull could have anything to bring."""
    history, tip = TransferHistory.load(ws), original.base_tip(ws)
    if not tip or not history.seen or history.true_id(history.seen[-1]) != tip:
        return bool(tip)
    if hidden.is_outdated(history):
        return True
    return not objects.contains(clone_git(ws), "HEAD", history.seen[-1])


def catch_up(
    ws: Workspace, lock: AbstractContextManager[Runner | None], reporter: Reporter
) -> None:
    """Gives an idle sandbox the original's new commits, if that takes no merge.

    `lock` takes the workspace's lock. It is entered only if there may be something to pull.
    """
    try:
        if not _is_behind(ws, Original.of(ws)):
            return
        with lock as runner:
            pulled = pull(ws, runner, reporter, only_if_trivial=True)
    except SandgateError as error:
        reporter.note(f"the sandbox has not caught up with the original: {error.cause}")
        return
    if pulled.how == "skipped":
        reporter.note(f"the original has moved too; `agent-pull{ws.flag}` joins the two")
    elif pulled.commits:
        reporter.tell(f"Caught up with {ws.base}: {count(pulled.commits, 'commit')}.")
