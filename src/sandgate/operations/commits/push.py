"""`push` proposes the sandbox's commits, has them reviewed, and lands them. `undo` reverses that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from msgspec import Struct, structs

from sandgate.base.errors import SandgateError
from sandgate.base.text import count, list_briefly, printable
from sandgate.config.load import load
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.git.refs import HEADS
from sandgate.operations.commits.diff import Diff, Part
from sandgate.operations.commits.pull_request import PullRequester, Review
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, visits
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.start.facts import start_facts
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.review import original_tests, status, unpushed, unsaved
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import commit_all, landing, split
from sandgate.workspace.transfer import push as pushing
from sandgate.workspace.transfer import undo as undoing
from sandgate.workspace.transfer.proposal import Proposal, PushRequest
from sandgate.workspace.transfer.split import NamedPath, Split

_LANDING_ATTEMPTS = 10


class Options(Struct, frozen=True):
    request: PushRequest
    paths: Sequence[NamedPath] = ()  # If there are any, only these land.
    commit_all: bool = False
    dry_run: bool = False
    check: str | None = None
    check_env: bool = False  # The check gets `env_file` and `copy`.
    pull_request: bool = False
    refuse_flagged: bool = False  # Refuse flagged changes, since nobody will be asked about them.


class PushOutcome(Struct):
    proposal: Proposal | None  # None when there is nothing to push.
    uncommitted: list[str]
    landed: bool = False
    review: Review | None = None  # With --pr.
    usage: Usage = Usage()  # All that the workspace has spent on models.
    # The tests that the push changes. Set once --check has passed.
    changed_tests: list[str] | None = None
    waiting: list[str] = []  # The changed paths that a push of other paths leaves.


class Rehearsal(Struct):
    """Lets each of several dry runs build on the one before."""

    bridges: ExitStack  # Keeps their bridges, which hold the commits that would have landed.
    objects: list[Path] = []
    tips: dict[str, str] = {}


class Reviewer(Protocol):
    def preview(self, outcome: PushOutcome, original: Original) -> None:
        """Show what is about to happen.

        `outcome` has a proposal, or else only a pull request that an earlier push failed to send.
        """

    def confirm(self, outcome: PushOutcome, diff: Diff | None) -> None:
        """Raises unless the user agrees."""

    def conclude(self, outcome: PushOutcome) -> None:
        """Called at the end, even if the check or the landing has failed."""


class _Pushing:
    def __init__(
        self, context: Context, ws: Workspace, options: Options, rehearsal: Rehearsal | None
    ) -> None:
        self._context = context
        self._reporter = context.reporter
        self._ws = ws
        self._options = options
        self._original = Original.of(ws)
        self._settings = load(ws.home, ws.original).settings
        run = runs.latest(ws.paths)
        self._request = structs.replace(
            options.request,
            task=run.task if run else "",
            registries=start_facts(ws).sources,
            supposed_tips=rehearsal.tips if rehearsal else {},
        )
        self._requester: PullRequester | None = None
        self._rehearsal = rehearsal
        self._split: Split | None = None

    def _put_back_interrupted(self) -> None:
        if self._original.half_written and not self._options.dry_run:
            with self._original.changing(self._ws.home):
                self._reporter.note(
                    "an earlier push or undo was cut short; its files have been put back"
                )

    def _sync_and_commit(self) -> tuple[str | None, list[str]]:
        """Sync the workspace and, with --commit-all, commit its remaining changes.

        Returns the commit to push, and the uncommitted paths that stay behind.
        """
        ws, reporter, options = self._ws, self._reporter, self._options
        with locking.locked(ws, reporter) as running:
            repo = sync(ws, running, thorough=True)
            head, found = require_settled(repo, "push").commit, unsaved.find(repo)
            message = options.request.message or "Commit the remaining changes"
            commit = commit_all.draft(repo, found, f"{message}\n") if options.commit_all else None
            if commit and options.dry_run:
                taken = {change.path for change in objects.changes(repo.git, head, commit)}
                head, found = commit, structs.replace(found, files=sorted({*found.files} - taken))
            elif commit:
                if kept := commit_all.put_on_branch(repo, found, commit):
                    reporter.note(f"what was only staged is kept in the sandbox clone as {kept}")
                repo = sync(ws, running, thorough=True)
                head, found = require_settled(repo, "push").commit, unsaved.find(repo)
            for warning in status.warnings(repo, found):
                reporter.warn(warning)
        if found.files:
            advice = "cannot commit them" if options.commit_all else "commits them first"
            reporter.warn(
                f"{count(len(found.files), 'uncommitted file')} will stay in the sandbox:"
                f" {list_briefly(found.files)}; --commit-all {advice}"
            )
        return head, found.files

    def _divide(self, head: str) -> Split | None:
        """Set the named paths' part of the commits apart. The sandbox's branch stays as it is."""
        ws, original = self._ws, self._original
        with locking.locked(ws, self._reporter):
            history = TransferHistory.load(ws)
            history.resolve_pending(original)
            settled = history.settled(original, ws.base, original.base_tip(ws))
            if (branch := self._request.branch) and (tip := original.tip(branch)):
                settled = settled.together_with(history.settled(original, branch, tip))
            found = split.divide(clone_git(ws), head, settled, self._options.paths)
            if found:
                split.refuse_if_pushed_whole(clone_git(ws), found, history.surviving(original))
            return found

    @contextmanager
    def _bridge(self) -> Iterator[HostGit]:
        ws, rehearsal = self._ws, self._rehearsal
        if not rehearsal:
            with bridge(ws, self._original) as git:
                yield git
            return
        git = rehearsal.bridges.enter_context(bridge(ws, self._original, *rehearsal.objects))
        rehearsal.objects += [ws.git_dir / "objects", git.git_dir / "objects"]
        yield git

    def _propose(self, git: HostGit, head: str | None) -> Proposal | None:
        ws = self._ws
        with locking.locked(ws, self._reporter) as running:
            proposer = pushing.Proposer(ws, self._original, git, self._request, self._settings)
            proposal = proposer.propose(head)
            elsewhere = {} if proposal else unpushed.by_ref(AgentRepo(ws, running))
        for name, commits in list(elsewhere.items())[:5]:
            self._reporter.note(
                f"{printable(name.removeprefix(HEADS))} has {count(len(commits), 'commit')} that"
                f" the original lacks; check it out in the clone, or use --pick {commits[0].id[:7]}"
            )
        return proposal

    def _refusal(self, proposal: Proposal) -> SandgateError | None:
        if proposal.findings and self._options.refuse_flagged and not proposal.obstacle:
            return SandgateError(
                f"this push has {count(len(proposal.findings), 'flagged change')}, which --yes"
                " alone does not pass",
                f"read them in `sandgate diff{self._ws.flag}`, then pass --yes --accept-flagged",
            )
        return proposal.obstacle

    def _check(self, git: HostGit, proposal: Proposal, command: str) -> list[str]:
        """Run the check, and raise unless it passes. Returns the tests that the push
        changes.
        """
        # Imported late, since it loads all the code that starts a sandbox.
        from sandgate.operations.commits import check

        start, result = objects.tree_of(git, proposal.push.start), proposal.push.after
        with_files = self._options.check_env
        check.require_pass(self._context, self._ws, git, result, command, with_files=with_files)
        return sorted(original_tests.to_put_back(git, start, result, command, ())[0])

    def _diff(self, git: HostGit, proposal: Proposal) -> Diff:
        trees = objects.tree_of(git, proposal.push.start), proposal.push.after
        commits = [found.id for found in proposal.commits]
        return Diff(git, self._original, [], [Part(True, trees, proposal.stat, commits=commits)])

    def _land(
        self, git: HostGit, head: str | None, outcome: PushOutcome, reviewer: Reviewer
    ) -> None:
        """Check, preview, confirm and land the proposal.

        If the original's branch moves meanwhile, the same commits are proposed again on top of it.
        """
        for attempts_left in reversed(range(_LANDING_ATTEMPTS)):
            proposal = outcome.proposal
            if not proposal:
                return
            refusal = self._refusal(proposal)
            # The check runs before the preview, so that no output from the sandbox comes between
            # the preview and the question.
            if self._options.check and not refusal:
                outcome.changed_tests = self._check(git, proposal, self._options.check)
            reviewer.preview(outcome, self._original)
            if refusal:
                raise refusal
            if self._rehearsal:
                self._rehearsal.tips[proposal.push.branch] = proposal.push.after
            if self._options.dry_run:
                return
            reviewer.confirm(outcome, self._diff(git, proposal))
            try:
                with locking.locked(self._ws, self._reporter) as running:
                    if self._split:
                        split.put_on_branch(sync(self._ws, running), self._split)
                        sync(self._ws, running)
                    landing.land(self._ws, self._original, git, proposal)
            except landing.OriginalMoved as error:
                if not attempts_left:
                    raise
                self._reporter.note(f"{error.cause}; this is the push as it now stands")
                outcome.proposal = self._propose(git, head)
            else:
                outcome.landed = True
                return

    def _land_for_review(
        self, git: HostGit, head: str | None, outcome: PushOutcome, reviewer: Reviewer
    ) -> None:
        requester, review = self._requester, outcome.review
        assert requester and review
        if not requester.prepare(review, outcome.proposal, self._request.message):
            return
        if outcome.proposal:
            self._land(git, head, outcome, reviewer)
        else:
            reviewer.preview(outcome, self._original)
            if not self._options.dry_run:
                reviewer.confirm(outcome, None)
        if not self._options.dry_run:
            requester.send(review)

    def run(self, reviewer: Reviewer) -> PushOutcome:
        ws, review = self._ws, None
        if self._options.pull_request:
            self._requester = PullRequester(ws, self._original, self._reporter)
        self._put_back_interrupted()
        head, uncommitted = self._sync_and_commit()
        if self._requester:
            review = self._requester.choose_branches(self._request, head)
            self._request = structs.replace(self._request, branch=review.branch, for_review=True)
        self._split = self._divide(head) if head and self._options.paths else None
        if self._split:
            head = self._split.chosen
            self._request = structs.replace(
                self._request, is_of_paths=True, landed_before=self._split.landed_before
            )
        with self._bridge() as git:
            outcome = PushOutcome(
                self._propose(git, head),
                uncommitted,
                review=review,
                usage=usage.of_workspace(ws.paths),
                waiting=self._split.left if self._split else [],
            )
            try:
                (self._land_for_review if review else self._land)(git, head, outcome, reviewer)
            finally:
                reviewer.conclude(outcome)
        return outcome


def push(
    context: Context,
    ws: Workspace,
    options: Options,
    reviewer: Reviewer,
    rehearsal: Rehearsal | None = None,
) -> PushOutcome:
    visits.fetch_unsynced(ws, context.reporter)
    return _Pushing(context, ws, options, rehearsal).run(reviewer)


class Undone(Struct):
    branch: str
    head: str | None
    kept: str  # The ref in the original that holds the undone commits.


def undo(context: Context, ws: Workspace, confirm: Callable[[Push, list[Commit]], None]) -> Undone:
    """Undo the last push. `confirm` is shown its commits, and may raise to keep them."""
    original = Original.of(ws)
    with locking.locked(ws, context.reporter), original.changing(ws.home):
        push = undoing.last_push(ws, original)
    git = TransferHistory.load(ws).with_archive(original)
    confirm(push, objects.commits(git, [push.after], [push.start] if push.start else []))
    with locking.locked(ws, context.reporter):
        kept = undoing.undo(ws, original, push)
    return Undone(push.branch, push.before, kept)
