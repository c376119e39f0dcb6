"""`push` proposes the sandbox's commits, has them checked and reviewed, and lands them.

A sandbox with several repositories has a part for each. They share one check and one question.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Protocol

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.text import count, list_briefly
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.git import objects
from sandgate.operations.commits import pull_request
from sandgate.operations.commits.diff import Diff
from sandgate.operations.commits.push_part import Options, PushPart, Rehearsal
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, visits
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.review import original_tests
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import landing, push_audit, split

_LANDING_ATTEMPTS = 10


class PushOutcome(Struct):
    parts: list[PushPart]
    usage: Usage = Usage()  # All that the workspace has spent on models.
    landed: bool = False
    # The repositories in which this push has finished an earlier one that was cut short.
    finished: list[Workspace] = []

    @property
    def proposing(self) -> list[PushPart]:
        return [part for part in self.parts if part.proposal]

    @property
    def flagged(self) -> int:
        return sum(len(part.proposal.findings) for part in self.parts if part.proposal)


class Reviewer(Protocol):
    def preview(self, outcome: PushOutcome) -> None:
        """Show what is about to happen.

        `outcome` has a proposal, or else only a pull request that an earlier push failed to send.
        """

    def confirm(self, outcome: PushOutcome, diffs: Sequence[Diff]) -> None:
        """Raises unless the user agrees."""

    def conclude(self, outcome: PushOutcome) -> None:
        """Called at the end, even if the check or the landing has failed."""


class _Pushing(Struct):
    context: Context
    ws: Workspace
    options: Options
    reviewer: Reviewer
    outcome: PushOutcome

    def _propose(self) -> None:
        for part in self.outcome.parts:
            with naming(part.ws):
                part.propose()

    def _refusal(self) -> SandgateError | None:
        options, flagged = self.options, self.outcome.flagged
        for part in self.outcome.parts:
            if part.proposal and (obstacle := part.proposal.obstacle):
                obstacle.cause = part.ws.named(obstacle.cause)
                return obstacle
        if flagged and not (options.is_asked or options.accept_flagged or options.dry_run):
            return SandgateError(
                f"this push has {count(flagged, 'flagged change')}, which --yes alone does not pass",
                f"read them in `sandgate diff{self.ws.flag}`, then pass --yes --accept-flagged",
                code="flagged",
            )
        return None

    def _check(self, command: str) -> None:
        """Run the check, and raise unless it passes."""
        # Imported late, since it loads all the code that starts a sandbox.
        from sandgate.operations.commits import check

        results = []
        for part in self.outcome.parts:
            branch = part.request.branch or part.ws.base
            tip = part.request.supposed_tips.get(branch) or part.original.tip(branch)
            commit = part.proposal.push.after if part.proposal else tip
            if commit:
                results.append(check.Version(part.ws, part.git, commit))
        with_files = self.options.check_env
        check.require_pass(self.context, self.ws, results, command, with_files=with_files)
        for part in self.outcome.parts:
            part.changed_tests = []
            if part.proposal:
                start = objects.tree_of(part.git, part.proposal.push.start)
                trees = start, part.proposal.push.after
                part.changed_tests = sorted(
                    original_tests.to_put_back(part.git, *trees, command, ())[0]
                )

    def _approved(self, part: PushPart) -> landing.Approved:
        assert part.proposal
        for_audit = push_audit.describe(part.ws, part.git, part.proposal) | {
            "asked": self.options.is_asked,
            "checked": part.changed_tests is not None,
            "changed_tests": bool(part.changed_tests),
        }
        return landing.Approved(part.ws, part.original, part.git, part.proposal, for_audit)

    def _move_branches(self) -> None:
        parts = self.outcome.proposing
        with locking.all_locked([part.ws for part in parts], self.context.reporter) as running:
            for part in parts:
                if part.split:
                    split.put_on_branch(sync(part.ws, running[part.ws.slug]), part.split)
                    sync(part.ws, running[part.ws.slug])
            landing.land([self._approved(part) for part in parts])

    def _land(self) -> None:
        """Check, preview, confirm and land the proposals.

        If an original's branch moves meanwhile, the same commits are proposed again on top of it.
        """
        outcome, options = self.outcome, self.options
        for attempts_left in reversed(range(_LANDING_ATTEMPTS)):
            if not outcome.proposing:
                return
            refusal = self._refusal()
            # The check runs before the preview, so that no output from the sandbox comes between
            # the preview and the question.
            if options.check and not refusal:
                self._check(options.check)
            self.reviewer.preview(outcome)
            if refusal:
                raise refusal
            if options.dry_run:
                for part in outcome.parts:
                    part.rehearse()
                return
            self.reviewer.confirm(outcome, [part.diff() for part in outcome.proposing])
            try:
                self._move_branches()
            except landing.OriginalMoved as error:
                if not attempts_left:
                    raise
                self.context.reporter.note(f"{error.cause}; this is the push as it now stands")
                self._propose()
            else:
                outcome.landed = True
                return

    def _land_for_review(self) -> None:
        outcome, every, due = self.outcome, [], []
        for part in outcome.parts:
            if part.requester and part.review:
                every.append((part.requester, part.review))
                if part.requester.prepare(part.review, part.proposal, part.request.message):
                    due.append(every[-1])
        if not due:
            return
        if outcome.proposing:
            self._land()
        else:
            self.reviewer.preview(outcome)
            if not self.options.dry_run:
                self.reviewer.confirm(outcome, [])
        if not self.options.dry_run:
            pull_request.send_linked(due, every)

    def run(self) -> None:
        with ExitStack() as bridges:
            for part in self.outcome.parts:
                with naming(part.ws):
                    part.prepare(bridges, is_alone=len(self.outcome.parts) == 1)
            self._propose()
            try:
                (self._land_for_review if self.options.pull_request else self._land)()
            finally:
                self.reviewer.conclude(self.outcome)


def _finish_interrupted(context: Context, ws: Workspace, *, dry_run: bool) -> list[Workspace]:
    if not ws.sandbox.landing_journal.exists():
        return []
    if dry_run:
        context.reporter.note("an earlier push was cut short, and the next real one finishes it")
        return []
    repositories = ws.read_lead().repositories()
    with locking.all_locked(repositories, context.reporter):
        finished = landing.finish_interrupted(repositories)
    if finished:
        names = list_briefly([each.original.name for each in finished])
        context.reporter.tell(
            f"An earlier push was cut short. Its rest has now landed, in {names}."
        )
    return finished


def _repositories_to_push(ws: Workspace, options: Options) -> list[Workspace]:
    if options.request.picks:  # Those are commits of this repository.
        return [ws]
    return [each for each in ws.repositories() if not options.paths or each.slug in options.paths]


def push(
    context: Context,
    ws: Workspace,
    options: Options,
    reviewer: Reviewer,
    rehearsal: Rehearsal | None = None,
) -> PushOutcome:
    finished = _finish_interrupted(context, ws, dry_run=options.dry_run)
    parts = []
    for each in _repositories_to_push(ws, options):
        with naming(each):
            visits.fetch_unsynced(each, context.reporter)
            parts.append(PushPart(each, options, context.reporter, rehearsal))
    outcome = PushOutcome(parts, usage.of_workspace(ws.sandbox), finished=finished)
    _Pushing(context, ws, options, reviewer, outcome).run()
    return outcome
