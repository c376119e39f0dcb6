"""Fast-forwards a working tree, without overwriting anything that is not committed."""

from __future__ import annotations

from sandgate.text import some
from sandgate.workspace import index, objects
from sandgate.workspace.git import Git
from sandgate.workspace.model import Workspace
from sandgate.workspace.rollback import Checkouts, NotBegun
from sandgate.workspace.side import AgentSide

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


def writer(side: AgentSide) -> Git:
    """The git that may write the sandbox's files.

    While a container runs, that is the one inside: the agent could turn a folder into a link
    halfway through a checkout on the host.
    """
    return side.inside or side.git


def _pulls(side: AgentSide, git: Git, journal: str) -> Checkouts:
    locks = index.checkout_locks(side.git.git_dir, side.git.git_dir) if journal == _ON_HOST else []
    return Checkouts(git, side.ws.host / journal, locks=locks)


def advance(side: AgentSide, head: str | None, commit: str, *, hint: str) -> None:
    if side.inside:
        side.give({"incoming": commit})
        side.state.save()
    pulls = _pulls(side, writer(side), _INSIDE if side.inside else _ON_HOST)
    try:
        with pulls.undoable(objects.changes(side.git, head, commit)):
            fast_forward(writer(side), commit, action="pull", hint=hint)
    finally:
        if not side.inside:
            index.guard(side.git)


def interrupted(ws: Workspace) -> bool:
    return (ws.host / _ON_HOST).exists() or (ws.host / _INSIDE).exists()


def recover(side: AgentSide) -> bool:
    """Undo a pull that was cut short, once both sides' refs agree. Returns whether it did."""
    gits: dict[str, Git | None] = {_ON_HOST: side.git, _INSIDE: side.inside}
    if side.ws.form == "shared":
        gits = dict.fromkeys(gits, writer(side))
    undone = False
    for journal, git in gits.items():
        if git and _pulls(side, git, journal).recover():
            index.guard(side.git)
            undone = True
    return undone
