"""A push's preview, its question, and its result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec import structs

from sandgate.base.errors import SandgateError
from sandgate.base.paths import abbreviated
from sandgate.base.serialization import Json
from sandgate.base.text import count, list_briefly, printable
from sandgate.cli import output
from sandgate.cli.output import console, say
from sandgate.cli.show_commits import commit_json, commit_lines, in_gits_words, stat_lines
from sandgate.cli.show_diff import show_diff
from sandgate.operations.commits.diff import Diff
from sandgate.operations.commits.pull_request import Review
from sandgate.operations.commits.push import PushOutcome
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.transfer.proposal import Proposal

_MAX_FILES = 40


def as_json(outcome: PushOutcome) -> Json:
    found: Json = {
        "landed": outcome.landed,
        "how": "nothing",
        "branch": None,
        "head": None,
        "commits": [],
        "files": [],
        "flags": [],
        "uncommitted": outcome.uncommitted,
        "waiting": outcome.waiting,
        "usage": outcome.usage,
    }
    proposal = outcome.proposal
    if proposal:
        found["how"] = proposal.how
        found["branch"] = proposal.push.branch
        found["head"] = proposal.push.after
        found["commits"] = [
            commit_json(commit) | {"sandbox_id": proposal.sandbox_ids.get(commit.id, commit.id)}
            for commit in proposal.commits
        ]
        found["files"] = [structs.asdict(file) for file in proposal.stat]
        found["flags"] = [structs.asdict(finding) for finding in proposal.findings]
    if outcome.changed_tests is not None:
        found["changed_tests"] = bool(outcome.changed_tests)
        found["test_files"] = outcome.changed_tests
    if outcome.review:
        found["pull_request"] = outcome.review
    return found


def _how(proposal: Proposal) -> str:
    how = "staged, not committed" if proposal.push.staged else in_gits_words(proposal.how)
    if proposal.how == "replay" and proposal.new_commits != len(proposal.commits):
        how += f", as {count(proposal.new_commits, 'commit')}"
    return how if proposal.push.before or proposal.checked_out else f"a new branch, {how}"


def _show_proposal(proposal: Proposal, original: Original) -> None:
    where = f"{proposal.push.branch} in {abbreviated(original.path)}"
    say(f"{count(len(proposal.commits), 'commit')} for {where} ({_how(proposal)})", style="bold")
    ids = proposal.sandbox_ids
    as_in_sandbox = [
        structs.replace(found, id=ids.get(found.id, found.id)) for found in proposal.commits
    ]
    say(commit_lines(as_in_sandbox, 50), "  ")
    say()
    say("\n".join(stat_lines(proposal.stat, _MAX_FILES)), "  ")
    if proposal.findings:
        say()
        say("Flagged: read these before you accept them", style="yellow")
        for finding in proposal.findings:
            say(f"{printable(finding.path)}: {printable(finding.reason)}", "  ! ", "yellow")
    say()


def _show_review(review: Review) -> None:
    earlier = count(review.earlier_commits, "earlier commit")
    earlier = f", with {earlier} that no remote has" if review.earlier_commits else ""
    request = f'opens a pull request into {review.into}: "{review.title}"'
    request = f"so updates {review.url}" if review.url else request
    say(f"This pushes {review.branch} to {review.remote}{earlier}, and {request}")


class SentBack(SandgateError):
    """The user has answered the push's question with comments for the agent."""


class Terminal:
    """Reviews a push with the user: shows the preview, asks for consent, and prints any JSON."""

    def __init__(self, context: Context, ws: Workspace, *, yes: bool, as_json: bool) -> None:
        self._context, self._ws = context, ws
        self._yes = yes
        self._as_json = as_json

    def preview(self, outcome: PushOutcome, original: Original) -> None:
        proposal = outcome.proposal
        if proposal:
            _show_proposal(proposal, original)
        if outcome.waiting:
            say(f"Still waiting after this: {list_briefly(outcome.waiting)}")
        if outcome.changed_tests:
            changed = list_briefly(outcome.changed_tests)
            say(f"The check passed, but on tests that this push changed: {changed}", style="yellow")
        elif outcome.changed_tests is not None:
            say("The check passed, with the existing tests intact.")
        if outcome.usage.tokens:
            say(f"This workspace has used {outcome.usage}.")
        if outcome.review:
            _show_review(outcome.review)
        elif proposal and not proposal.checked_out:
            current = original.branch()
            has = f"has {current} checked out" if current else "is on a detached HEAD"
            console.note(
                f"the original {has}, which stays as it is; the work goes to {proposal.push.branch}"
            )

    def _comment(self) -> None:
        from sandgate.operations.steering.review import review  # It is slow to load.

        try:
            done = review(self._context, self._ws, [])
        except SandgateError as error:
            console.warn(error.summary)
            return
        if done.told:
            raise SentBack(
                f"nothing landed, since {done.told.agent} has {count(len(done.comments), 'comment')}"
                " to deal with",
                f"`sandgate wait{self._ws.flag}` waits for it",
            )
        say("No comments, so nothing was sent.")

    def confirm(self, outcome: PushOutcome, diff: Diff | None) -> None:
        findings = outcome.proposal.findings if outcome.proposal else []
        question = f"Push, with {count(len(findings), 'flagged change')}?" if findings else "Push?"
        detours: dict[str, tuple[str, Callable[[], None]]] = {}
        if diff:
            detours["d"] = "shows the diff", partial(show_diff, diff)
            detours["r"] = "comments on it", self._comment
        output.confirm(question, yes=self._yes, detours=detours)

    def conclude(self, outcome: PushOutcome) -> None:
        if self._as_json:
            output.show_json(as_json(outcome))


def _new_tip(proposal: Proposal) -> str:
    tip = proposal.push.after
    sandbox_id = proposal.sandbox_ids.get(tip)
    return f"{tip[:7]}, which is {sandbox_id[:7]} in the sandbox" if sandbox_id else tip[:7]


def show_result(outcome: PushOutcome, flag: str, *, dry_run: bool) -> None:
    proposal, review = outcome.proposal, outcome.review
    reverse = f"`sandgate undo{flag}` reverses it."
    if review and review.state in ("opened", "updated"):
        say(f"{review.state.capitalize()} the pull request {review.url}")
    elif review and review.state == "unchanged" and review.url:
        say(f"Nothing to push: {review.url} is up to date.")
    elif dry_run and (proposal or (review and review.state == "planned")):
        say("A dry run: nothing landed.")
    elif not proposal:
        say("Nothing to push: the original has had every commit of the sandbox's HEAD.")
    elif proposal.push.staged:
        say(f"Staged in the original. {reverse}")
    else:
        say(f"Pushed: {proposal.push.branch} is at {_new_tip(proposal)}. {reverse}")
