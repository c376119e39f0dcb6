"""Returns the sandbox to the original's state. Callers hold the workspace's lock."""

from __future__ import annotations

from sandgate.base import signals
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import Runner
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unsaved
from sandgate.workspace.review.unsaved import Unsaved
from sandgate.workspace.sync import overwriting, saving
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_in_step
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import pull


def _check_all_can_be_kept(repo: AgentRepo, found: Unsaved, files: str, target: str) -> None:
    if found.unreadable:
        raise SandgateError(
            f"reset cannot keep files that it cannot read: {list_briefly(found.unreadable)}",
            f"make them readable in `sandgate shell{repo.ws.flag}`, or remove them",
        )
    changes = objects.changes(repo.git, files, target)
    written = (change.path for change in changes if change.new)
    if in_the_way := unsaved.overlapping(written, found.apart):
        raise SandgateError(
            f"reset would write over the nested repository in {list_briefly(in_the_way)}",
            f"move it elsewhere in `sandgate shell{repo.ws.flag}`",
        )


def reset(ws: Workspace, runner: Runner, reporter: Reporter) -> str | None:
    """Reset the sandbox to the base branch. Returns the ref that keeps the dropped work, if any."""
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
    agreed = repo.state.branches.agreed
    saving.agents_files(repo, agreed.head, "rewind", "before a reset")
    versions = overwriting.versions_for(repo, target)
    with signals.deferred():
        overwriting.files(repo, versions, "reset", is_whole=True)
        overwriting.head(repo, agreed.head if agreed.attached else "", target, "reset")
    for item in unsaved.find(sync(ws, runner, thorough=True)).stranded:
        reporter.warn(f"reset leaves {item.text}")
    for notice in AgentRepo(ws, runner).take_notices():
        reporter.warn(notice)
    return kept
