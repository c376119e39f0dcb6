"""A push's preview, its question, and its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from sandgate.operations.commits.push_part import PushPart
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.transfer.proposal import Proposal

_MAX_FILES = 40


def _part_as_json(part: PushPart | None, *, landed: bool) -> Json:
    proposal = part.proposal if part else None
    found: Json = {
        "landed": landed,
        "how": "nothing",
        "branch": None,
        "head": None,
        "commits": [],
        "files": [],
        "flags": [],
        "uncommitted": part.uncommitted if part else [],
        "waiting": part.waiting if part else [],
    }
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
    if part and part.review:
        found["pull_request"] = part.review
    return found


def _changed_tests(outcome: PushOutcome) -> list[str] | None:
    """None unless a check has passed."""
    checked = [part for part in outcome.parts if part.changed_tests is not None]
    changed = [part.ws.prefix + path for part in checked for path in part.changed_tests or ()]
    return changed if checked else None


def as_json(ws: Workspace, outcome: PushOutcome) -> Json:
    """The keys are about the workspace's own repository, and `with` has the same for each member.

    `landed`, `flags` and the keys about tests cover all of them, so that no script overlooks one.
    """
    own = next((part for part in outcome.parts if part.ws.slug == ws.slug), None)
    found = _part_as_json(own, landed=outcome.landed or bool(outcome.finished))
    found["usage"] = outcome.usage
    if (changed := _changed_tests(outcome)) is not None:
        found["changed_tests"], found["test_files"] = bool(changed), changed
    finished = [each.slug for each in outcome.finished]
    for part in (each for each in outcome.parts if each is not own):
        landed = bool(outcome.landed and part.proposal) or part.ws.slug in finished
        member = {"project": part.ws.original.name, **_part_as_json(part, landed=landed)}
        found.setdefault("with", []).append(member)
        found["flags"] += (
            flag | {"path": part.ws.prefix + flag["path"]} for flag in member["flags"]
        )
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


def _show_review(review: Review, whose: str) -> None:
    earlier = count(review.earlier_commits, "earlier commit")
    earlier = f", with {earlier} that no remote has" if review.earlier_commits else ""
    request = f'opens a pull request into {review.into}: "{review.title}"'
    request = f"so updates {review.url}" if review.url else request
    say(f"This pushes {whose}{review.branch} to {review.remote}{earlier}, and {request}")


def _show_destination(part: PushPart) -> None:
    proposal, ws = part.proposal, part.ws
    if part.review and part.review.state == "planned":
        _show_review(part.review, f"{ws.original.name}'s " if ws.lead or ws.members else "")
    elif proposal and not proposal.checked_out:
        current = part.original.branch()
        has = f"has {current} checked out" if current else "is on a detached HEAD"
        console.note(
            ws.named(
                f"the original {has}, which stays as it is; the work goes to {proposal.push.branch}"
            )
        )


class SentBack(SandgateError):
    """The user has answered the push's question with comments for the agent."""


class Terminal:
    """Reviews a push with the user: shows the preview, asks for consent, and prints any JSON."""

    def __init__(self, context: Context, ws: Workspace, *, yes: bool, as_json: bool) -> None:
        self._context, self._ws = context, ws
        self._yes = yes
        self._as_json = as_json

    def preview(self, outcome: PushOutcome) -> None:
        for part in outcome.parts:
            if part.proposal:
                _show_proposal(part.proposal, part.original)
        if waiting := [part.ws.prefix + path for part in outcome.parts for path in part.waiting]:
            say(f"Still waiting after this: {list_briefly(waiting)}")
        changed = _changed_tests(outcome)
        if changed:
            say(
                f"The check passed, but on tests that this push changed: {list_briefly(changed)}",
                style="yellow",
            )
        elif changed is not None:
            say("The check passed, with the existing tests intact.")
        if outcome.usage.tokens:
            say(f"This workspace has used {outcome.usage}.")
        for part in outcome.parts:
            _show_destination(part)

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

    def confirm(self, outcome: PushOutcome, diffs: Sequence[Diff]) -> None:
        verb = f"Push to {len(diffs)} repositories" if len(diffs) > 1 else "Push"
        flagged = f", with {count(outcome.flagged, 'flagged change')}" if outcome.flagged else ""
        question = f"{verb}{flagged}?"
        detours: dict[str, tuple[str, Callable[[], None]]] = {}
        if diffs:
            detours["d"] = "shows the diff", partial(show_diff, diffs)
            detours["r"] = "comments on it", self._comment
        output.confirm(question, yes=self._yes, detours=detours)

    def conclude(self, outcome: PushOutcome) -> None:
        if self._as_json:
            output.show_json(as_json(self._ws, outcome))


def _new_tip(proposal: Proposal) -> str:
    tip = proposal.push.after
    sandbox_id = proposal.sandbox_ids.get(tip)
    return f"{tip[:7]}, which is {sandbox_id[:7]} in the sandbox" if sandbox_id else tip[:7]


def _result_of(part: PushPart, *, dry_run: bool) -> str:
    proposal, review = part.proposal, part.review
    where = f" in {printable(part.ws.original.name)}" if part.ws.lead or part.ws.members else ""
    if review and review.state in ("opened", "updated"):
        return f"{review.state.capitalize()} the pull request {review.url}"
    if review and review.state == "unchanged" and review.url:
        return f"Nothing to push: {review.url} is up to date."
    if dry_run and (proposal or (review and review.state == "planned")):
        return "A dry run: nothing landed."
    if not proposal:
        return ""
    if proposal.push.staged:
        return f"Staged{where or ' in the original'}."
    return f"Pushed: {proposal.push.branch}{where} is at {_new_tip(proposal)}."


def show_result(outcome: PushOutcome, flag: str, *, dry_run: bool) -> None:
    results = dict.fromkeys(filter(None, (_result_of(p, dry_run=dry_run) for p in outcome.parts)))
    text = "\n".join(results)
    if (outcome.landed or outcome.finished) and not any(part.review for part in outcome.parts):
        text += ("\n" if len(results) > 1 else " ") + f"`sandgate undo{flag}` reverses it."
    say(text.strip() or "Nothing to push: the original has had every commit of the sandbox's HEAD.")
