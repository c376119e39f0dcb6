"""Fast-forwards a working tree, without overwriting anything that is not committed.

It also undoes a pull that was interrupted while it wrote files.
"""

from __future__ import annotations

from sandgate.base import signals
from sandgate.base.errors import WouldLoseWork
from sandgate.base.text import list_briefly
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.commands import Git
from sandgate.git.rollback import Checkouts
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import AgentRepo


def fast_forward(
    git: Git, commit: str, *, action: str, hint: str, branch: str = "", staged: bool = False
) -> None:
    """Fast-forward HEAD to `commit`, or with `staged`, change only the index and the files.

    Any merge options that the user has set for `branch` are ignored.
    """
    result = git.attempt(
        *(("-c", f"branch.{branch}.mergeOptions=") if branch and "=" not in branch else ()),
        *("merge", "-q", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-stat"),
        *("--no-verify-signatures", "--squash" if staged else "--no-squash", commit),
    )
    if not result.code:
        return
    rows = result.err.decode(errors="replace").split("\n")
    paths = [row[1:] for row in rows if row.startswith("\t")]
    if paths:
        raise WouldLoseWork(
            f"{action} would overwrite uncommitted changes to {list_briefly(paths)}", hint
        )
    raise git.failure("merge", result)


def writer(repo: AgentRepo) -> Git:
    """The git that a pull writes to: the agent's if the sandbox runs, or else the clone's.

    The other side follows at the next sync.
    """
    return repo.inside or repo.git


def _pulls_on_host(repo: AgentRepo) -> Checkouts:
    locks = index.checkout_locks(repo.git.git_dir, repo.git.git_dir)
    return Checkouts(repo.git, repo.ws.paths.host_pull_journal, locks=locks)


def advance(
    repo: AgentRepo, head: str | None, commit: str, *, hint: str, action: str = "pull"
) -> None:
    changes = objects.changes(repo.git, head, commit)
    if repo.inside:
        repo.give({"incoming": commit})
        pulls = Checkouts(repo.inside, repo.ws.paths.inside_pull_journal)
    else:
        pulls, unwritten = _pulls_on_host(repo), index.unwritten(repo.git)
        changes = [change for change in changes if change.path not in unwritten]
    due = pulls.require_clear(changes, action=action, hint=hint)
    try:
        with pulls.undoable(due):
            fast_forward(writer(repo), commit, action=action, hint=hint)
    finally:
        if not repo.inside:
            index.guard(repo.git)


def replace_head(repo: AgentRepo, head: str, commit: str, *, action: str, hint: str) -> str:
    """Move HEAD to a commit that does not descend from it. Returns the ref that keeps `head`."""
    kept = ref_store.keep(repo.git, refs.REPLACED, action, head)
    tree, moving = (
        objects.tree_of(repo.git, commit),
        ("update-ref", "-m", f"sandgate: {action}", "HEAD"),
    )
    if tree == objects.tree_of(repo.git, head):
        if repo.inside:
            repo.give({"incoming": commit})
        writer(repo).run(*moving, commit, head)
        return kept
    # Step through a commit that descends from HEAD: then git itself protects uncommitted files,
    # and refuses if the agent has committed meanwhile.
    step = objects.carrier(repo.git, tree, head, commit)
    with signals.deferred():
        advance(repo, head, step, hint=hint, action=action)
        writer(repo).run(*moving, commit, step)
    return kept


def interrupted(ws: Workspace) -> bool:
    return ws.paths.host_pull_journal.exists() or ws.paths.inside_pull_journal.exists()


def recover_on_host(repo: AgentRepo) -> None:
    """Undo an interrupted pull in the clone, before its files are taken for the user's edits."""
    if repo.ws.paths.host_pull_journal.exists() and _pulls_on_host(repo).recover():
        index.guard(repo.git)


def recover_inside(repo: AgentRepo) -> bool:
    """Undo an interrupted pull in the sandbox, and return whether there was one to undo.

    Call it only once both sides' refs agree.
    """
    return bool(repo.inside and Checkouts(repo.inside, repo.ws.paths.inside_pull_journal).recover())
