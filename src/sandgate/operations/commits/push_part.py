"""One repository's part of a push: syncs it, and works out what would land there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct, structs

from sandgate.base.report import Reporter
from sandgate.base.text import count, list_briefly, printable
from sandgate.config.load import load
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.refs import HEADS
from sandgate.operations.commits.diff import Diff, Part
from sandgate.operations.commits.pull_request import PullRequester, Review
from sandgate.sandbox.client import locking
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.start.facts import start_facts
from sandgate.workspace import authors
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import status, unpushed, unsaved
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import commit_all, split
from sandgate.workspace.transfer import push as pushing
from sandgate.workspace.transfer.proposal import Proposal, PushRequest
from sandgate.workspace.transfer.split import NamedPath, Split


class Options(Struct, frozen=True):
    request: PushRequest
    # If there are any, only these land. They are listed by the slugs of their workspaces.
    paths: Mapping[str, Sequence[NamedPath]] = {}
    commit_all: bool = False
    dry_run: bool = False
    check: str | None = None
    check_env: bool = False  # The check gets `env_file` and `copy`.
    pull_request: bool = False
    is_asked: bool = False  # The user answers a question before anything lands.
    accept_flagged: bool = False


class Rehearsal(Struct):
    """Lets each of several dry runs build on the one before."""

    bridges: ExitStack  # Keeps their bridges, which hold the commits that would have landed.
    objects: dict[Path, list[Path]] = {}  # These two are by the original's path.
    tips: dict[Path, dict[str, str]] = {}


class PushPart:
    def __init__(
        self, ws: Workspace, options: Options, reporter: Reporter, rehearsal: Rehearsal | None
    ) -> None:
        self.ws, self.original = ws, Original.of(ws)
        self._options, self._reporter, self._rehearsal = options, reporter, rehearsal
        self._settings = load(ws.home, ws.original).settings
        run = runs.latest(ws.sandbox)
        self.request = structs.replace(
            options.request,
            task=run.task if run else "",
            registries=start_facts(ws).sources,
            supposed_tips=rehearsal.tips.setdefault(ws.original, {}) if rehearsal else {},
        )
        self._head: str | None = None
        self.git: HostGit  # The bridge, from `prepare` on.
        self.split: Split | None = None
        self.proposal: Proposal | None = None  # None when there is nothing to push.
        self.uncommitted: list[str] = []
        self.requester: PullRequester | None = None
        self.review: Review | None = None
        # The tests that the push changes. Set once --check has passed.
        self.changed_tests: list[str] | None = None

    @property
    def waiting(self) -> list[str]:
        """The changed paths that a push of other paths leaves."""
        return self.split.left if self.split else []

    def _put_back_interrupted(self) -> None:
        if self.original.half_written and not self._options.dry_run:
            with self.original.changing(self.ws.home):
                self._reporter.note(
                    "an earlier push or undo was cut short; its files have been put back"
                )

    def _sync_and_commit(self) -> None:
        """Sync the workspace and, with --commit-all, commit its remaining changes."""
        ws, reporter, options = self.ws, self._reporter, self._options
        with locking.locked(ws, reporter) as running:
            repo = sync(ws, running, thorough=True)
            head, found = require_settled(repo, "push").commit, unsaved.find(repo)
            message = options.request.message or "Commit the remaining changes"
            commit = commit_all.draft(repo, found, f"{message}\n") if options.commit_all else None
            if commit and options.dry_run:
                taken = {change.path for change in objects.changes(repo.git, head, commit)}
                head, found = commit, structs.replace(found, files=sorted({*found.files} - taken))
            elif commit:
                authors.credit_uncommitted(ws, repo.git, commit)
                if kept := commit_all.put_on_branch(repo, found, commit):
                    reporter.note(f"what was only staged is kept in the sandbox clone as {kept}")
                repo = sync(ws, running, thorough=True)
                head, found = require_settled(repo, "push").commit, unsaved.find(repo)
            for warning in status.warnings(repo, found):
                reporter.warn(ws.named(warning))
        if found.files:
            advice = "cannot commit them" if options.commit_all else "commits them first"
            files = list_briefly([ws.prefix + path for path in found.files])
            reporter.warn(
                f"{count(len(found.files), 'uncommitted file')} will stay in the sandbox:"
                f" {files}; --commit-all {advice}"
            )
        self._head, self.uncommitted = head, found.files

    def _divide(self, head: str, paths: Sequence[NamedPath]) -> Split | None:
        """Set the named paths' part of the commits apart. The sandbox's branch stays as it is."""
        ws, original = self.ws, self.original
        with locking.locked(ws, self._reporter):
            history = TransferHistory.load(ws)
            history.resolve_pending(original)
            settled = history.settled(original, ws.base, original.base_tip(ws))
            if (branch := self.request.branch) and (tip := original.tip(branch)):
                settled = settled.together_with(history.settled(original, branch, tip))
            found = split.divide(clone_git(ws), head, settled, paths)
            if found:
                split.refuse_if_pushed_whole(clone_git(ws), found, history.surviving(original))
            return found

    def _open_bridge(self, bridges: ExitStack) -> HostGit:
        ws, rehearsal = self.ws, self._rehearsal
        if not rehearsal:
            return bridges.enter_context(bridge(ws, self.original))
        earlier = rehearsal.objects.setdefault(ws.original, [])
        git = rehearsal.bridges.enter_context(bridge(ws, self.original, *earlier))
        earlier += [ws.git_dir / "objects", git.git_dir / "objects"]
        return git

    def _has_work_for_review(self) -> bool:
        """A repository that the agent has left alone needs no remote."""
        with locking.locked(self.ws, self._reporter) as running:
            repo = AgentRepo(self.ws, running)
            is_draft = self._head != repo.git.resolve("HEAD")
            has_commits = is_draft or status.of(repo, []).unpushed
        return bool(
            has_commits or any(p.is_for_review for p in TransferHistory.load(self.ws).pushes)
        )

    def _choose_branches(self) -> None:
        ws, asked = self.ws, self.request.branch
        self.requester = self.requester or PullRequester(ws, self.original, self._reporter)
        self.review = self.requester.choose_branches(self.request, self._head)
        branch = self.review.branch
        is_derived = not asked and branch != ws.base and ws.lead_name == DEFAULT
        self.request = structs.replace(
            self.request, branch=branch, for_review=True, is_named_by_agent=is_derived
        )

    def prepare(self, bridges: ExitStack, *, is_alone: bool) -> None:
        ws, wants_review = self.ws, self._options.pull_request
        if wants_review and is_alone:  # Without `gh`, fail before anything is committed.
            self.requester = PullRequester(ws, self.original, self._reporter)
        self._put_back_interrupted()
        self._sync_and_commit()
        if wants_review and (is_alone or self._has_work_for_review()):
            self._choose_branches()
        elif wants_review:
            self._head = None
        paths = self._options.paths.get(self.ws.slug)
        self.split = self._divide(self._head, paths) if self._head and paths else None
        if self.split:
            self._head = self.split.chosen
            self.request = structs.replace(
                self.request, is_of_paths=True, landed_before=self.split.landed_before
            )
        self.git = self._open_bridge(bridges)

    def propose(self) -> None:
        ws = self.ws
        with locking.locked(ws, self._reporter) as running:
            proposer = pushing.Proposer(ws, self.original, self.git, self.request, self._settings)
            self.proposal = proposer.propose(self._head)
            elsewhere = {} if self.proposal else unpushed.by_ref(AgentRepo(ws, running))
        for name, commits in list(elsewhere.items())[:5]:
            text = (
                f"{printable(name.removeprefix(HEADS))} has {count(len(commits), 'commit')} that"
                f" the original lacks; check it out in the clone, or use --pick {commits[0].id[:7]}"
            )
            self._reporter.note(ws.named(text + ws.flag * bool(ws.lead)))

    def rehearse(self) -> None:
        if self._rehearsal and self.proposal:
            push = self.proposal.push
            self._rehearsal.tips[self.ws.original][push.branch] = push.after

    def diff(self) -> Diff:
        assert self.proposal
        push, commits = self.proposal.push, [found.id for found in self.proposal.commits]
        trees = objects.tree_of(self.git, push.start), push.after
        part = Part(True, trees, self.proposal.stat, commits=commits)
        return Diff(self.git, self.original, [], [part], self.ws.prefix)
