"""Works out what a push would land, as a proposal to review. The original does not change."""

from __future__ import annotations

import os
from collections.abc import Sequence

from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.text import list_briefly, printable
from sandgate.config.globs import Globs
from sandgate.config.schema import Settings
from sandgate.git import combine, index, lfs, merges, objects
from sandgate.git.combine import Combined, Settled
from sandgate.git.commands import HostGit
from sandgate.git.merges import Conflict
from sandgate.git.objects import GITLINK, Change, Commit
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.review import preview
from sandgate.workspace.review.findings import Finding
from sandgate.workspace.sync import submodules
from sandgate.workspace.transfer import committing, repeated_work, snapshots
from sandgate.workspace.transfer.proposal import Proposal, PushRequest, check_target

_MOST_LISTED = 20


def _picked(ws: Workspace, revisions: Sequence[str]) -> dict[str, bool]:
    """The commits that `revisions` name, in order.

    Each maps to True if it was named by itself, and to False if only by a range.
    """
    found: dict[str, bool] = {}
    for revision in revisions:
        is_range = ".." in revision
        options = ("--reverse", "--topo-order") if is_range else ("--no-walk",)
        listed = clone_git(ws).optional("rev-list", *options, "--end-of-options", revision, "--")
        if not listed:
            raise UsageError(
                f"the sandbox has no commit '{revision}'", "`agent-push --dry-run` lists them"
            )
        for commit in listed.split():
            found[commit] = found.get(commit, False) or not is_range
    return found


def _obstacle(
    original: Original, net: list[Change], earlier: list[Change], hidden: list[str]
) -> SandgateError | None:
    if hidden:
        return snapshots.writes_hidden(hidden)
    for changes, hint in (
        (net, "fetch that commit in your copy of it, or have the agent commit plain files"),
        (earlier, "only an earlier commit has it, so `--squash` leaves it out"),
    ):
        links = {(c.path, c.new.id) for c in changes if c.new and c.new.mode == GITLINK}
        if lacking := [p for p, tip in links if not submodules.host_copy(original.path, p, tip)]:
            cause = f"the push points {list_briefly(lacking)} to a commit that this machine lacks"
            return SandgateError(cause, hint)
    return None


class Proposer:
    def __init__(
        self,
        ws: Workspace,
        original: Original,
        git: HostGit,
        request: PushRequest,
        settings: Settings,
    ) -> None:
        self.settings = settings
        self.ws, self.original, self.git, self.request = ws, original, git, request
        self.history = TransferHistory.load(ws)
        self.history.resolve_pending(original)
        self.branch = request.branch or ws.base
        self.commit = committing.as_user(git, original, sign=request.sign)
        self.picks = _picked(ws, request.picks)
        self.single = request.squash or request.staged
        self._withdrawn: set[str] = set()

    def _rejected_work_findings(self, push: Push) -> list[Finding]:
        """Findings for changes that the user rejected after an earlier push, and that are back.

        This only warns: the agent may have folded that work into a new commit, or been asked to
        redo it.
        """
        history = self.history
        past = [
            p for p in history.pushes if p.source and history.true_id(p.source) in self._withdrawn
        ]
        if self.picks or not push.start:
            return []
        reason = "it brings back a change that you took out after an earlier push"
        found = repeated_work.paths(self.git, past, push.start, push.after)
        return [Finding(path, "rejected", reason) for path in found]

    def _merge_message(self, onto: str | None, tip: str) -> bytes:
        """The message of a merge commit.

        It lists the subjects of the agent's commits, since Sandgate does not know the task of an
        agent that was used interactively.
        """
        own = objects.commits(self.git, [tip], filter(None, [onto]))
        subjects = [found.subject[:200] for found in own if len(found.parents) < 2]
        parts = [
            f"Merge workspace '{self.ws.name}' into {self.branch}",
            self.request.task and f"Latest task: {printable(self.request.task)}",
            "\n".join(f"* {printable(subject)}" for subject in subjects[-_MOST_LISTED:]),
        ]
        return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace")

    def _settled(self, branch: str, tip: str | None) -> Settled:
        if branch in self.request.supposed_tips:  # The original does not have that commit.
            tip = self.original.tip(branch)
        settled = self.history.settled_by_true_id(self.original, branch, tip)
        self._withdrawn.update(settled.withdrawn)
        copies = set(map(self.history.true_id, self.request.landed_before))
        return settled.together_with(Settled([], copies, []))

    def _pick(self, onto: str | None, settled: Settled, commit: combine.Committer) -> Combined:
        """Replay the picked commits on `onto`.

        A commit that was pushed before lands again only if its change has since been taken back.
        """
        git, result, own = self.git, onto, []
        is_named = {self.history.true_id(pick): named for pick, named in self.picks.items()}
        ahead = {found.id for found in objects.commits(git, is_named, filter(None, [onto]))}
        for found in objects.commits_by_id(git, is_named):
            is_new = found.id in ahead and found.id not in settled.singles
            if len(found.parents) > 1:
                if not is_new:
                    continue
                pick = next(own for own in self.picks if self.history.true_id(own) == found.id)
                raise UsageError(
                    f"cannot pick the merge {pick[:7]}", "pick the commits that it joins"
                )
            if found.id not in ahead and not is_named[found.id]:
                continue
            try:
                after = combine.replay(git, result, [found], commit)
            except Conflict:
                if is_new or is_named[found.id]:
                    raise
                # This commit has landed before, and later commits have changed the same lines.
                continue
            if is_new or objects.tree_of(git, after) != objects.tree_of(git, result):
                result = after
                own.append(found)
        return Combined(result, "nothing" if result == onto else "replay", own)

    def _join(self, onto: str | None, tip: str, settled: Settled) -> Combined:
        # Commits that are about to be squashed need no signature.
        commit = (
            committing.as_user(self.git, self.original, sign=False) if self.single else self.commit
        )
        if self.picks:
            return self._pick(onto, settled, commit)

        def merge(tree: str) -> str:
            return commit(tree, [onto, tip], self._merge_message(onto, tip), {})

        may_merge = None if self.request.rebase else merge
        return combine.combine(self.git, onto, tip, settled, commit, may_merge)

    def _merge_base_branch(self, onto: str, base: str) -> str:
        if objects.contains(self.git, onto, base):
            return onto
        message = f"Merge branch '{self.ws.base}' into {self.branch}\n".encode(errors="replace")
        return self.commit(merges.merge_trees(self.git, onto, base), [onto, base], message, {})

    def _has_reverted_work(self, base: str, fork: str | None) -> bool:
        """Whether the agent's commits stand on pushed work that the base has since taken out."""
        return bool(fork and repeated_work.paths(self.git, self.history.pushes, base, fork))

    def _add_to_branch(self, onto: str, tip: str, base: str) -> Combined:
        """Join the sandbox's `tip` with a branch that exists, and that is not the base."""
        git, settled = self.git, self._settled(self.branch, onto)
        if self.picks:
            return self._join(onto, tip, settled)
        on_base = self._settled(self.ws.base, base)
        shared = git.optional("merge-base", base, tip)
        if combine.would_bring_back(git, base, tip, on_base):
            # The branch is likely to be merged, so what the base has rejected stays off it too.
            settled = settled.together_with(on_base)
            onto = self._merge_base_branch(onto, base)
        elif self._has_reverted_work(base, shared):
            onto = self._merge_base_branch(onto, base)
        elif shared and not self.single:
            # If the work is to be replayed, merge the base's commits first, so that they are not
            # copied along with it.
            is_replayed = objects.commits(git, objects.existing(git, settled.histories), [onto])
            onto = self._merge_base_branch(onto, shared) if is_replayed else onto
        return self._join(onto, tip, settled)

    def _branch_off(self, base: str, tip: str) -> tuple[str | None, Combined]:
        """Build a new branch. Returns the commit that it starts from, and the result.

        A new branch takes the agent's commits as they are, which makes it the way out of a
        conflict. But if those commits hold something that the base has rejected, they are joined
        with the base, and that can still conflict.
        """
        git, settled = self.git, self._settled(self.ws.base, base)
        if self.picks or self.request.rebase:
            return base, self._join(base, tip, settled)
        own = objects.commits(git, [tip], [base])
        unsettled = objects.commits(git, [tip], [base, *settled.histories])
        if len([found for found in unsettled if found.id not in settled.singles]) < len(own):
            try:
                return base, self._join(base, tip, settled)
            except Conflict as conflict:
                # A pull request would publish commits that the base no longer has.
                if self.request.for_review or combine.would_bring_back(git, base, tip, settled):
                    conflict.hint = self._resolve_first_hint
                    raise
        start = git.optional("merge-base", base, tip)
        if own and self._has_reverted_work(base, start):
            # On a conflict the commits can go as they are, since merging the branch later would not
            # bring the reverted work back.
            with logs.ignoring(Conflict):
                return base, self._join(base, tip, settled)
        return start, Combined(tip, "fast-forward" if own else "nothing", own)

    @property
    def _resolve_first_hint(self) -> str:
        return f"nothing changed; `agent-pull{self.ws.flag} --resolve` hands it to the agent"

    def _partly_unstaged_error(self, push: Push) -> SandgateError | None:
        """An error if an earlier --no-commit is still staged, and the user has unstaged part of it.

        Pushing again would bring back what they took out.
        """
        last = next((past for past in reversed(self.history.pushes) if past.staged), None)
        if not last or (last.branch, last.before) != (push.branch, push.before):
            return None
        staged = index.entries(self.original.git)
        changes = objects.changes(self.history.with_archive(self.original), last.start, last.after)
        taken_out = [change.path for change in changes if staged.get(change.path) == change.old]
        if len(taken_out) in (0, len(changes)):
            return None
        return SandgateError(
            f"the last --no-commit is still staged, without {list_briefly(taken_out)}",
            "commit what you want of it, and the rest stays out; or discard all of it",
        )

    def propose(self, head: str | None) -> Proposal | None:
        """Work out what pushing the sandbox's `head` would land.

        None if there is nothing to push.
        """
        ws, git, original, history = self.ws, self.git, self.original, self.history
        checked_out = check_target(original, self.branch, self.request)
        picks = list(self.picks)
        if not head:
            return None
        if history.uses_snapshots:
            present = set(objects.existing(original.git, history.true.values()))
            for commit in (head, *picks):
                snapshots.make_true_commits(git, history, commit, present)
        tip = history.true_id(head)
        before = self.request.supposed_tips.get(self.branch) or original.tip(self.branch)
        base = original.tip(ws.base) if self.request.branch else original.base_tip(ws)
        base = base or next(
            iter(objects.existing(git, map(history.true_id, history.seen[-1:]))), None
        )
        start: str | None
        try:
            if before and base and self.branch != ws.base:
                start, joined = before, self._add_to_branch(before, tip, base)
            elif before or not base:
                start, joined = before, self._join(before, tip, self._settled(self.branch, before))
            else:
                start, joined = self._branch_off(base, tip)
        except Conflict as conflict:
            conflict.hint = conflict.hint or (
                f"{self._resolve_first_hint}, or land the work apart with"
                f" `agent-push{ws.flag} --branch agent/{ws.name}`"
            )
            raise
        if joined.how == "nothing" or not joined.result:
            return None
        result, how = joined.result, str(joined.how)
        if self.single:
            if self.request.staged and not start:
                raise SandgateError("--no-commit needs a first commit", "use --squash instead")
            tree = objects.tree_of(git, result)
            if tree == objects.tree_of(git, start):
                return None
            text = self.request.message
            message = os.fsencode(text + "\n") if text else combine.joined_message(git, joined.own)
            commit_as = committing.as_user(
                git, original, sign=self.request.sign and not self.request.staged
            )
            result, how = commit_as(tree, [start], message, {}), "squash"
        source = None if picks else head
        push = Push(self.branch, before, start, result, source, picks, self.request.staged, [])
        push = structs.replace(
            push,
            is_for_review=self.request.for_review,
            is_of_paths=self.request.is_of_paths,
            is_named_by_agent=self.request.is_named_by_agent,
        )
        return self._review(push, how, joined.own, base, checked_out)

    def _review(
        self, push: Push, how: str, own: list[Commit], base: str | None, checked_out: bool
    ) -> Proposal:
        git, history = self.git, self.history
        had = [tip for tip in (push.start, push.before, base) if tip]
        fresh = objects.commits(git, [push.after], had)
        net = objects.changes(git, push.start, push.after)
        earlier = objects.changes_in(git, (commit.id for commit in fresh))
        hide = Globs(history.hiding if history.uses_snapshots else (), ignore_case=True)
        hidden = [change for change in (*net, *earlier) if change.path in hide]
        if hidden and base:  # The user's own versions may pass from one branch to another.
            theirs = objects.listing(git, base)
            hidden = [change for change in hidden if change.new != theirs.get(change.path)]
        blobs = (change.new.id for change in (*net, *earlier) if change.new)
        sandbox_ids = {true: own for own, true in history.true.items() if true != own}
        shown = {commit.id: sandbox_ids.get(commit.id, commit.id) for commit in fresh}
        project = preview.project_of(git, self.original, self.settings, push)
        project = structs.replace(project, registries=self.request.registries)
        flagged = preview.flags(git, self.original, project, net, earlier, shown)
        elsewhere = None if checked_out else push.start
        flagged += preview.skipped_filters(git, self.original, elsewhere, [*net, *earlier])
        flagged += self._rejected_work_findings(push)
        return Proposal(
            push,
            how,
            own,
            preview.diffstat(git, push.start or objects.tree_of(git, None), push.after),
            flagged,
            lfs.pointers(git, blobs),
            history.true,
            checked_out,
            _obstacle(self.original, net, earlier, [change.path for change in hidden])
            or (self._partly_unstaged_error(push) if checked_out else None),
            sandbox_ids,
            len(fresh),
        )
