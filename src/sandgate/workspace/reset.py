"""Returns the sandbox to the original's state. Callers hold the workspace's lock."""

from __future__ import annotations

from sandgate import signals
from sandgate.errors import SandgateError
from sandgate.report import Reporter
from sandgate.text import some
from sandgate.workspace import checkout, index, moves, objects, pull, refs, unsaved
from sandgate.workspace.git import Git, Runner
from sandgate.workspace.model import Workspace
from sandgate.workspace.side import AgentSide
from sandgate.workspace.sync import require_in_step, sync
from sandgate.workspace.unsaved import Unsaved


def _check_all_can_be_kept(side: AgentSide, found: Unsaved, files: str, target: str) -> None:
    if side.state.paused:
        raise SandgateError(
            "the sandbox clone has uncommitted edits of yours", "commit or discard them first"
        )
    if found.unreadable:
        raise SandgateError(
            f"reset cannot keep files that it cannot read: {some(found.unreadable)}",
            f"make them readable in `sandgate shell{side.ws.flag}`, or remove them",
        )
    changes = objects.changes(side.git, files, target)
    written = (change.path for change in changes if change.new)
    if in_the_way := unsaved.overlapping(written, found.apart):
        raise SandgateError(
            f"reset would write over the nested repository in {some(in_the_way)}",
            f"move it elsewhere in `sandgate shell{side.ws.flag}`",
        )


def _check_out(git: Git, files: str, target: str) -> None:
    """The agent may be writing. Git refuses to replace a file that is no longer as it was kept."""
    git.run("read-tree", "--reset", "-i", files)
    git.attempt("update-index", "-q", "--refresh")
    result = git.attempt("read-tree", "-m", "-u", files, target)
    if b"Cannot merge" in result.err or b"would be" in result.err:
        raise SandgateError("the sandbox changed during the reset", "stop the agent first")
    if result.code:
        raise git.failure("read-tree", result)


def reset(ws: Workspace, runner: Runner | None, reporter: Reporter) -> str | None:
    """Returns the ref that keeps what was dropped."""
    assert runner or ws.form == "shared", "a mirrored agent's files can be reset only inside"
    _, _, ledger, tip = pull.fetch(ws, runner, reporter, "reset")
    if not tip:
        raise SandgateError("the original has no commit to return to", "make one there first")
    side = sync(ws, runner, thorough=True)
    git, head, found = side.git, require_in_step(side, "reset").commit, unsaved.find(side)
    target, files = ledger.seen[-1], unsaved.committable(side, found, "reset")
    _check_all_can_be_kept(side, found, files, target)
    dropped = head
    if files != objects.tree_of(git, head):
        dropped = objects.commit_tree(git, files, [head], b"Uncommitted files at reset\n")
    kept = None
    if dropped and not objects.contains(git, target, dropped):
        kept = moves.keep(git, refs.SAVED, "reset", dropped)
    if staged := unsaved.keep_staged(side, found):
        reporter.note(f"what was only staged is kept in the sandbox clone as {staged}")
    with signals.deferred():
        if side.inside:
            side.give({"incoming": target, "dropped": dropped or target})
            side.state.save()
            _check_out(side.inside, files, target)
        else:
            with index.editing(git) as draft:
                _check_out(draft, files, target)
            side.state.stale, side.state.staged = True, None
            side.state.save()
        checkout.writer(side).run("update-ref", "-m", "sandgate: reset", "HEAD", target, head or "")
    for item in unsaved.find(sync(ws, runner, thorough=True)).stranded:
        reporter.warn(f"reset leaves {item.text}")
    return kept
