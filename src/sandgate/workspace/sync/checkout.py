"""Fast-forwards a working tree, without overwriting anything that is not committed."""

from __future__ import annotations

from sandgate.git import index, objects
from sandgate.git.commands import Git
from sandgate.git.rollback import Checkouts, NotBegun
from sandgate.text import some
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import AgentRepo

# A pull's journal, by the side whose git began it.
_ON_HOST, _INSIDE = "pull-on-host.json", "pull-inside.json"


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
    if paths := [row[1:] for row in rows if row.startswith("\t")]:
        raise NotBegun(f"{action} would overwrite uncommitted changes to {some(paths)}", hint)
    error = git.failure("merge", result)
    if error.lock and error.lock.endswith("index.lock"):
        raise NotBegun(error.cause, error.hint)
    raise error


def writer(repo: AgentRepo) -> Git:
    """The git that may write the sandbox's files.

    While a container runs, that is the one inside: the agent could turn a folder into a link
    halfway through a checkout on the host.
    """
    return repo.inside or repo.git


def _pulls(repo: AgentRepo, git: Git, journal: str) -> Checkouts:
    locks = index.checkout_locks(repo.git.git_dir, repo.git.git_dir) if journal == _ON_HOST else []
    return Checkouts(git, repo.ws.host / journal, locks=locks)


def advance(repo: AgentRepo, head: str | None, commit: str, *, hint: str) -> None:
    if repo.inside:
        repo.give({"incoming": commit})
        repo.state.save()
    pulls = _pulls(repo, writer(repo), _INSIDE if repo.inside else _ON_HOST)
    try:
        with pulls.undoable(objects.changes(repo.git, head, commit)):
            fast_forward(writer(repo), commit, action="pull", hint=hint)
    finally:
        if not repo.inside:
            index.guard(repo.git)


def interrupted(ws: Workspace) -> bool:
    return (ws.host / _ON_HOST).exists() or (ws.host / _INSIDE).exists()


def recover(repo: AgentRepo) -> bool:
    """Undo a pull that was cut short, once both sides' refs agree. Returns whether it did."""
    gits: dict[str, Git | None] = {_ON_HOST: repo.git, _INSIDE: repo.inside}
    if repo.ws.form == "shared":
        gits = dict.fromkeys(gits, writer(repo))
    undone = False
    for journal, git in gits.items():
        if git and _pulls(repo, git, journal).recover():
            index.guard(repo.git)
            undone = True
    return undone
