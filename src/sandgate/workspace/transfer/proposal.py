"""What the user asks of a push, and what it would land."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate.base.errors import SandgateError, UsageError
from sandgate.git import refs
from sandgate.git.objects import Commit
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.review import preview
from sandgate.workspace.review.findings import Finding


class PushRequest(Struct, frozen=True):
    branch: str | None = None
    squash: bool = False
    message: str | None = None
    staged: bool = False
    picks: Sequence[str] = ()
    sign: bool = True
    rebase: bool = False
    for_review: bool = False  # The push goes to the branch of a pull request.
    is_named_by_agent: bool = False  # As in `Push`.
    task: str = ""  # What the workspace's latest agent was asked to do.
    # Package registries from which a new dependency needs no finding.
    registries: Sequence[str] = ()
    is_of_paths: bool = False  # The commits are a part that has been divided from the rest.
    landed_before: Sequence[str] = ()  # Commits that count as pushed, besides those on record.
    # In a dry run of several pushes: where the earlier ones would have left each branch.
    supposed_tips: Mapping[str, str] = {}


class Proposal(Struct, frozen=True):
    """What a push would land.

    It names commits by id, so nothing that the agent does during the review can change what lands.
    """

    push: Push
    how: str
    commits: list[Commit]
    stat: list[preview.FileStat]
    findings: list[Finding]
    lfs_objects: set[str]
    true_ids: dict[str, str]
    checked_out: bool
    obstacle: SandgateError | None  # Why it cannot land, shown after the preview.
    # Maps a commit's true id to its id in the sandbox, where the two differ, as on snapshots.
    sandbox_ids: dict[str, str]
    new_commits: int  # How many commits the branch gains.


def check_target(original: Original, branch: str, request: PushRequest) -> bool:
    """Refuse if a push cannot land on `branch`. Returns whether the original has it checked out."""
    if not refs.is_name(refs.HEADS + branch) or branch.startswith("-") or branch == "HEAD":
        raise UsageError(f"'{branch}' is not a branch's name", "see `git check-ref-format`")
    if busy := original.busy():
        raise SandgateError(
            f"the original is in the middle of a {busy}", "finish or abort it first"
        )
    if original.branch() == branch:
        return True
    if request.staged:
        raise SandgateError(
            f"--no-commit stages the work, and the original does not have '{branch}' checked out",
            f"run `git switch {branch}` there first",
        )
    if f"branch {refs.HEADS}{branch}" in original.git.fields(
        "worktree", "list", "--porcelain", "-z"
    ):
        raise SandgateError(
            f"'{branch}' is checked out in another worktree of the original",
            "land the work on a new branch with `--branch NAME`, and merge it there",
        )
    return False
