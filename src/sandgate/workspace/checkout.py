"""Fast-forwards a working tree, without overwriting anything that is not committed."""

from __future__ import annotations

from sandgate.errors import SandgateError
from sandgate.text import some
from sandgate.workspace import index
from sandgate.workspace.git import Git, GitError
from sandgate.workspace.side import AgentSide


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
        raise SandgateError(f"{action} would overwrite uncommitted changes to {some(paths)}", hint)
    raise GitError("merge", result)


def writer(side: AgentSide) -> Git:
    """The git that may write the sandbox's files.

    While a container runs, that is the one inside: the agent could turn a folder into a link
    halfway through a checkout on the host.
    """
    return side.inside or side.git


def advance(side: AgentSide, commit: str, *, hint: str) -> None:
    if side.inside:
        side.give({"incoming": commit})
        side.state.save()
    try:
        fast_forward(writer(side), commit, action="pull", hint=hint)
    finally:
        if not side.inside:
            index.guard(side.git)
