"""Returns the sandbox to the original's state. Callers hold the workspace's lock."""

from __future__ import annotations

from sandgate import signals
from sandgate.errors import SandgateError
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.commands import Git, Runner
from sandgate.report import Reporter
from sandgate.text import some
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unsaved
from sandgate.workspace.review.unsaved import Unsaved
from sandgate.workspace.sync import checkout
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import require_in_step, sync
from sandgate.workspace.transfer import pull


def _check_all_can_be_kept(repo: AgentRepo, found: Unsaved, files: str, target: str) -> None:
    if repo.state.paused:
        raise SandgateError(
            "the sandbox clone has uncommitted edits of yours", "commit or discard them first"
        )
    if found.unreadable:
        raise SandgateError(
            f"reset cannot keep files that it cannot read: {some(found.unreadable)}",
            f"make them readable in `sandgate shell{repo.ws.flag}`, or remove them",
        )
    changes = objects.changes(repo.git, files, target)
    written = (change.path for change in changes if change.new)
    if in_the_way := unsaved.overlapping(written, found.apart):
        raise SandgateError(
            f"reset would write over the nested repository in {some(in_the_way)}",
            f"move it elsewhere in `sandgate shell{repo.ws.flag}`",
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
    _, _, history, tip = pull.fetch(ws, runner, reporter, "reset")
    if not tip:
        raise SandgateError("the original has no commit to return to", "make one there first")
    repo = sync(ws, runner, thorough=True)
    git, head, found = repo.git, require_in_step(repo, "reset").commit, unsaved.find(repo)
    target, files = history.seen[-1], unsaved.committable(repo, found, "reset")
    _check_all_can_be_kept(repo, found, files, target)
    dropped = head
    if files != objects.tree_of(git, head):
        dropped = objects.commit_tree(git, files, [head], b"Uncommitted files at reset\n")
    kept = None
    if dropped and not objects.contains(git, target, dropped):
        kept = ref_store.keep(git, refs.SAVED, "reset", dropped)
    if staged := unsaved.keep_staged(repo, found):
        reporter.note(f"what was only staged is kept in the sandbox clone as {staged}")
    with signals.deferred():
        if repo.inside:
            repo.give({"incoming": target, "dropped": dropped or target})
            repo.state.save()
            _check_out(repo.inside, files, target)
        else:
            with index.editing(git) as draft:
                _check_out(draft, files, target)
            repo.state.stale, repo.state.staged = True, None
            repo.state.save()
        checkout.writer(repo).run("update-ref", "-m", "sandgate: reset", "HEAD", target, head or "")
    for item in unsaved.find(sync(ws, runner, thorough=True)).stranded:
        reporter.warn(f"reset leaves {item.text}")
    return kept
