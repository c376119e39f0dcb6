"""The parts of `push --pr` that come before and after the landing.

Nothing is stored about a pull request. Each time, git and GitHub are asked what is left to do, so
running the command again finishes a push that failed midway.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly, printable
from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.transfer.github import GitHubCli, PullRequest
from sandgate.workspace.transfer.proposal import Proposal, PushRequest

_SHARED_BRANCHES = ("main", "master", "develop", "trunk")
_MOST_LISTED = 100
_MAX_TITLE = 200


class Review(Struct):
    """A pull request, planned or sent. The fields are the keys of `pull_request` in `--json`."""

    remote: str
    branch: str
    into: str
    url: str | None  # None until the pull request has been opened.
    title: str = ""  # Used only when a new pull request is opened.
    # How many commits from before this push are uploaded too, because no remote has them.
    earlier_commits: int = 0
    state: Literal["planned", "opened", "updated", "unchanged"] = "planned"


def _goes_with(urls: Sequence[str]) -> str:
    return "\nThis goes with:\n\n" + "".join(f"- {url}\n" for url in urls) if urls else ""


class PullRequester:
    def __init__(self, ws: Workspace, original: Original, reporter: Reporter) -> None:
        self._ws = ws
        self._original = original
        self._reporter = reporter
        self._github = GitHubCli(original, ws.base)
        self._existing: PullRequest | None = None

    def _is_shared(self, branch: str) -> bool:
        return branch in (self._github.default_branch, *_SHARED_BRANCHES)

    def _new_branch(self, history: TransferHistory, head: str | None) -> str:
        ws, original, stem = self._ws, self._original, self._ws.lead_name
        if stem == DEFAULT and head:
            settled = history.settled(original, ws.base, original.tip(ws.base))
            own = objects.commits(clone_git(ws), [head], settled.histories)
            words = re.findall(r"[a-z0-9]+", own[0].subject.lower()) if own else []
            stem = "-".join(words[:6])[:50].rstrip("-") or "work"
        names = itertools.chain(
            [f"agent/{stem}"], (f"agent/{stem}-{n}" for n in itertools.count(2))
        )
        return next(name for name in names if not self._is_taken(name))

    def _is_taken(self, branch: str) -> bool:
        git, remote = self._original.git, self._github.remote
        is_here = self._original.tip(branch) or git.resolve(f"refs/remotes/{remote}/{branch}")
        return bool(is_here or self._github.pull_request(branch))

    def _branch_under_way(self, history: TransferHistory) -> str | None:
        """The branch of the workspace's last `push --pr`, if more work should go there.

        That is so while its pull request is open, or has yet to be opened.
        """
        ws, original = self._ws, self._original
        last = next((push for push in reversed(history.pushes) if push.is_for_review), None)
        if not last or last.branch == ws.base:
            return None
        found, tip = self._github.pull_request(last.branch), original.tip(ws.base)
        if last.is_closed:
            if found and found.state == "OPEN":
                self._reporter.note(
                    f"{found.url} is from before the base changed, so this is another; to add to"
                    f" that one, run `agent-pull{ws.flag} --branch {last.branch}` first"
                )
            return None
        if not found:
            has_landed = last in history.landed_on(original, ws.base, tip)
            return last.branch if original.tip(last.branch) and not has_landed else None
        merged = found.merge_commit if found.state == "MERGED" else None
        if merged and tip and not objects.contains(original.git, tip, merged.oid):
            raise SandgateError(
                f"{found.url} has been merged, and your {ws.base} does not have that yet",
                f"run `git pull` on {ws.base} first, so that no commit lands twice",
            )
        return last.branch if found.state == "OPEN" else None

    def choose_branches(self, request: PushRequest, head: str | None) -> Review:
        """Choose the pull request's branch, and the branch that it is to be merged into.

        If the base is a feature branch, the pull request is made from that branch. If the base is
        shared, as `main` is, the work gets a new branch.
        """
        ws, github, history = self._ws, self._github, TransferHistory.load(self._ws)
        branch = request.branch or self._branch_under_way(history)
        if not branch:
            branch = self._new_branch(history, head) if self._is_shared(ws.base) else ws.base
        into = github.default_branch if branch == ws.base or ws.detached else ws.base
        if branch == into or not into:
            raise UsageError(
                f"a pull request from {branch} has no other branch to go into",
                "leave --branch out, and push the default branch to GitHub first",
            )
        found = self._existing = github.pull_request(branch)
        if found and found.state == "OPEN":
            return Review(github.remote, branch, found.base_ref_name, found.url)
        return Review(github.remote, branch, into, None)

    def _commits(self, review: Review) -> list[Commit]:
        """The commits that the original already has on the pull request's branch, except merges."""
        tip = self._original.tip(review.branch)
        others = [f"refs/heads/{review.into}", f"refs/remotes/{review.remote}/{review.into}"]
        found = objects.commits(self._original.git, [tip], others) if tip else []
        return [commit for commit in found if len(commit.parents) < 2]

    def prepare(self, review: Review, proposal: Proposal | None, message: str | None) -> bool:
        """Fill in the rest of `review` for the preview. Returns whether anything is left to do."""
        git, found, tip = self._original.git, self._existing, self._original.tip(review.branch)
        commits = [*self._commits(review), *(proposal.commits if proposal else ())]
        is_sent = found and found.state != "CLOSED" and found.head_ref_oid == tip
        if not proposal and (is_sent or not commits):
            review.state = "unchanged"
            return False
        if found and found.state == "MERGED":
            self._reporter.warn(
                f"{found.url} from {review.branch} has been merged, so a new pull request from"
                " that branch may repeat its commits"
            )
        title = (message or "").strip().partition("\n")[0] or commits[0].subject
        review.title = printable(title[:_MAX_TITLE]) or review.branch
        start = proposal.push.start if proposal else tip
        if start:
            review.earlier_commits = int(
                git.text("rev-list", "--count", start, "--not", "--remotes")
            )
        return True

    def _body(self, review: Review) -> str:
        """The pull request's description, which lists its commits' subjects.

        They are indented, so that GitHub shows the agent's words as plain text and acts on no
        @mention.
        """
        subjects = [commit.subject for commit in self._commits(review)][:_MOST_LISTED]
        return "Commits:\n\n" + "".join(f"    {printable(text[:200])}\n" for text in subjects)

    def link(self, url: str, others: Sequence[str]) -> None:
        try:
            self._github.comment(url, _goes_with(others))
        except SandgateError as error:
            self._reporter.warn(f"{url} does not name {list_briefly(others)}: {error.cause}")

    def send(self, review: Review, others: Sequence[str]) -> None:
        """`others` are the pull requests that belong with this one."""
        try:
            self._github.upload(review.branch)
            if review.url:
                review.state = "updated"
                return
            review.url = self._github.open_pull_request(
                review.branch, review.into, review.title, self._body(review) + _goes_with(others)
            )
            review.state = "opened"
        except SandgateError as error:
            error.cause = self._ws.named(error.cause)
            again = f"`agent-push{self._ws.read_lead().flag} --pr` then finishes the job"
            error.add_hint(f"the work is safe on your {review.branch}, and {again}")
            raise


Planned = tuple[PullRequester, Review]


def send_linked(due: Sequence[Planned], every: Sequence[Planned]) -> None:
    """Send the pull requests that are due, and have each of `every` name the others.

    A new one names the earlier ones in its description. Those get a comment, which overwrites
    nothing that a person has written.
    """
    opened = []
    for requester, review in due:
        requester.send(review, [other.url for _, other in every if other.url])
        opened += [review.url] if review.url and review.state == "opened" else []
    for requester, review in every:
        later = opened[opened.index(review.url) + 1 :] if review.url in opened else opened
        if review.url and later:
            requester.link(review.url, later)
