"""Fast-forwards a working tree, without overwriting anything that is not committed."""

from __future__ import annotations

from pathlib import Path

from sandgate.errors import SandgateError
from sandgate.git import index, objects
from sandgate.git.commands import Git
from sandgate.git.rollback import Checkouts
from sandgate.text import some
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import AgentRepo


def fast_forward(
    git: Git, commit: str, *, action: str, hint: str, branch: str = "", staged: bool = False
) -> None:
    """`staged` leaves the result in the index. The merge options set for `branch` are ignored."""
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
        raise SandgateError(f"{action} would overwrite uncommitted changes to {some(paths)}", hint)
    raise git.failure("merge", result)


def writer(repo: AgentRepo) -> Git:
    """The git that may write the sandbox's files.

    While a container runs, that is the one inside: the agent could turn a folder into a link
    halfway through a checkout on the host.
    """
    return repo.inside or repo.git


def _pulls(repo: AgentRepo, git: Git, journal: Path) -> Checkouts:
    """A pull has one journal if the host's git began it, and another if the git inside did."""
    git_dir, on_host = repo.git.git_dir, journal == repo.ws.paths.host_pull_journal
    return Checkouts(git, journal, locks=index.checkout_locks(git_dir, git_dir) if on_host else [])


def advance(repo: AgentRepo, head: str | None, commit: str, *, hint: str) -> None:
    if repo.inside:
        repo.give({"incoming": commit})
        repo.state.save()
    paths = repo.ws.paths
    journal = paths.inside_pull_journal if repo.inside else paths.host_pull_journal
    pulls = _pulls(repo, writer(repo), journal)
    due = pulls.require_clear(objects.changes(repo.git, head, commit), action="pull", hint=hint)
    try:
        with pulls.undoable(due):
            fast_forward(writer(repo), commit, action="pull", hint=hint)
    finally:
        if not repo.inside:
            index.guard(repo.git)


def interrupted(ws: Workspace) -> bool:
    return ws.paths.host_pull_journal.exists() or ws.paths.inside_pull_journal.exists()


def recover(repo: AgentRepo) -> bool:
    """Undo a pull that was cut short, once both sides' refs agree. Returns whether it did."""
    gits: dict[Path, Git | None] = {
        repo.ws.paths.host_pull_journal: repo.git,
        repo.ws.paths.inside_pull_journal: repo.inside,
    }
    if repo.ws.form == "shared":
        gits = dict.fromkeys(gits, writer(repo))
    undone = False
    for journal, git in gits.items():
        if git and _pulls(repo, git, journal).recover():
            index.guard(repo.git)
            undone = True
    return undone
