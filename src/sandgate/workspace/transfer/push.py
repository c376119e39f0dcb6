"""Works out what a push would land, as a proposal to review. The original does not change."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from sandgate import process, signals
from sandgate.config.globs import Globs
from sandgate.errors import SandgateError, UsageError
from sandgate.git import combine, index, lfs, objects, refs
from sandgate.git.combine import Combined, Conflict
from sandgate.git.commands import HostGit, host_environment
from sandgate.git.objects import GITLINK, Change, Commit
from sandgate.text import printable, some
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review import preview, unsaved
from sandgate.workspace.review.findings import Finding
from sandgate.workspace.sync import submodules
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.transfer import snapshots
from sandgate.workspace.uptake import Push

_MOST_LISTED = 20


class Request(NamedTuple):
    branch: str | None = None
    squash: bool = False
    message: str | None = None
    staged: bool = False
    picks: Sequence[str] = ()
    sign: bool = True
    rebase: bool = False
    for_review: bool = False  # The branch is that of a pull request.
    task: str = ""  # What the workspace's latest agent was asked to do.


class Proposal(NamedTuple):
    """Fixed by id: what the agent does after this is made cannot change what lands."""

    push: Push
    how: str
    commits: list[Commit]
    stat: list[preview.FileStat]
    findings: list[Finding]
    lfs_objects: set[str]
    true_ids: dict[str, str]
    checked_out: bool
    obstacle: SandgateError | None  # Why it cannot land, shown after the preview.
    sandbox_ids: dict[str, str]  # For the commits that have another id there, as on snapshots.
    new_commits: int  # How many the branch gains.


def commit_uncommitted(repo: AgentRepo, message: str) -> str | None:
    """Commits in the clone, and the next sync tells the agent.

    Returns the ref that keeps any staged versions which the commit supersedes.
    """
    git, found = repo.git, unsaved.find(repo)
    head = git.resolve("HEAD")
    before, tree = objects.tree_of(git, head), unsaved.committable(repo, found, "commit")
    if tree == before:
        return None
    kept = unsaved.keep_staged(repo, found)
    commit = objects.commit_tree(git, tree, [head], os.fsencode(message))
    with signals.deferred():
        index.follow(git, before, commit)
        git.run("update-ref", "-m", "sandgate: commit", "HEAD", commit, head or "")
    return kept


def _committer(bridge: HostGit, original: Original, *, sign: bool) -> combine.Committer:
    """Commits as the user would, with the original's identity and signing, into the bridge."""
    elsewhere = {"GIT_OBJECT_DIRECTORY": str(bridge.git_dir / "objects")}
    signs = original.config.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1")
    if not (sign and signs):
        return combine.plain_committer(original.git.using(**elsewhere))

    def commit(
        tree: str, parents: Sequence[str | None], message: bytes, author: Mapping[str, str]
    ) -> str:
        # Signing may wait on a passphrase or a touch, so it runs with no deadline.
        import git as gitpython

        inherited = dict.fromkeys(os.environ.keys() - host_environment().keys())
        options = [word for parent in parents if parent for word in ("-p", parent)]
        argv = original.git.command("commit-tree", "-S", *options, tree)
        with process.scratch_file(message) as text:
            try:
                runner = gitpython.Git(original.path)
                with runner.custom_environment(**elsewhere, **author):
                    return str(runner.execute(argv, istream=text, env=inherited))  # type: ignore[call-overload]
            except gitpython.GitCommandError as error:
                raise SandgateError(
                    f"git could not sign the commit: {error.stderr.strip()}",
                    "check that `git commit` can sign in the original",
                ) from None

    return commit


def _picked(ws: Workspace, revisions: Sequence[str]) -> list[str]:
    found = []
    for revision in revisions:
        options = ("--reverse", "--topo-order") if ".." in revision else ("--no-walk",)
        listed = clone_git(ws).optional("rev-list", *options, "--end-of-options", revision, "--")
        if not listed:
            raise UsageError(
                f"the sandbox has no commit '{revision}'", "`agent-push --dry-run` lists them"
            )
        found += listed.split()
    return list(dict.fromkeys(found))


def check_target(original: Original, branch: str, request: Request) -> bool:
    """Returns whether the branch is checked out in the original."""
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
            cause = f"the push points {some(lacking)} to a commit that this machine lacks"
            return SandgateError(cause, hint)
    return None


class Proposer:
    def __init__(self, ws: Workspace, original: Original, git: HostGit, request: Request) -> None:
        self.ws, self.original, self.git, self.request = ws, original, git, request
        self.history = TransferHistory(ws)
        self.history.resolve_pending(original)
        self.branch = request.branch or ws.base
        self.commit = _committer(git, original, sign=request.sign)
        self.single = request.squash or request.staged

    def _merge_message(self, onto: str | None, tip: str) -> bytes:
        """An agent on its own screen has no task that we know, so its commits stand for that."""
        own = objects.commits(self.git, [tip], filter(None, [onto]))
        subjects = [found.subject[:200] for found in own if len(found.parents) < 2]
        parts = [
            f"Merge workspace '{self.ws.name}' into {self.branch}",
            self.request.task and f"Latest task: {printable(self.request.task)}",
            "\n".join(f"* {printable(subject)}" for subject in subjects[-_MOST_LISTED:]),
        ]
        return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace")

    def _join(self, onto: str | None, tip: str, branch: str, picks: list[str]) -> Combined:
        git, history = self.git, self.history
        settled = history.settled_by_true_id(self.original, branch, onto)
        # Commits that are about to be squashed need no signature.
        commit = _committer(git, self.original, sign=False) if self.single else self.commit
        if not picks:

            def merge(tree: str) -> str:
                return commit(tree, [onto, tip], self._merge_message(onto, tip), {})

            may_merge = None if self.request.rebase else merge
            return combine.combine(git, onto, tip, settled, commit, may_merge)
        wanted = [history.true_id(pick) for pick in picks]
        ahead = {c.id: c for c in objects.commits(git, wanted, filter(None, [onto]))}
        own = [ahead[pick] for pick in wanted if pick in ahead and pick not in settled.singles]
        for pick in picks:
            found = ahead.get(history.true_id(pick))
            if found in own and found and len(found.parents) > 1:
                raise UsageError(
                    f"cannot pick the merge {pick[:7]}", "pick the commits that it joins"
                )
        result = combine.replay(git, onto, own, commit)
        return Combined(result, "nothing" if result == onto else "replay", own)

    def _with_base(self, onto: str, tip: str, base: str) -> str:
        """Where the work is replayed onto another branch, the base's commits must not be copied."""
        git, shared = self.git, self.git.optional("merge-base", base, tip)
        pushed = self.history.settled_by_true_id(self.original, self.branch, onto).histories
        is_replayed = objects.commits(git, objects.existing(git, pushed), [onto])
        if not shared or not is_replayed or objects.contains(git, onto, shared):
            return onto
        message = f"Merge branch '{self.ws.base}' into {self.branch}\n".encode(errors="replace")
        return self.commit(combine.merge_trees(git, onto, shared), [onto, shared], message, {})

    def _branch_off(self, base: str, tip: str, picks: list[str]) -> tuple[str | None, Combined]:
        """A new branch takes the commits as they are, so it is the way out of any conflict."""
        own = objects.commits(self.git, [tip], [base])
        if picks or self.request.rebase:
            return base, self._join(base, tip, self.ws.base, picks)
        histories = self.history.settled(self.original, self.ws.base, base).histories
        if len(
            objects.commits(self.git, [tip], [base, *map(self.history.true_id, histories)])
        ) < len(own):
            try:
                return base, self._join(base, tip, self.ws.base, [])
            except Conflict:
                if self.request.for_review:  # It would publish what the base no longer has.
                    raise
        start = self.git.optional("merge-base", base, tip)
        return start, Combined(tip, "fast-forward" if own else "nothing", own)

    def propose(self, head: str | None) -> Proposal | None:
        """None when there is nothing to push."""
        ws, git, original, history = self.ws, self.git, self.original, self.history
        checked_out = check_target(original, self.branch, self.request)
        picks = _picked(ws, self.request.picks)
        if not head:
            return None
        if history.uses_snapshots:
            present = set(objects.existing(original.git, history.true.values()))
            for commit in (head, *picks):
                snapshots.outward(git, history, commit, present)
        tip, before = history.true_id(head), original.tip(self.branch)
        base = original.tip(ws.base) if self.request.branch else original.base_tip(ws)
        base = base or next(
            iter(objects.existing(git, map(history.true_id, history.seen[-1:]))), None
        )
        start: str | None
        try:
            if before and base and self.branch != ws.base and not (picks or self.single):
                onto = self._with_base(before, tip, base)
                start, joined = before, self._join(onto, tip, self.branch, picks)
            elif before or not base:
                start, joined = before, self._join(before, tip, self.branch, picks)
            else:
                start, joined = self._branch_off(base, tip, picks)
        except Conflict as conflict:
            conflict.hint = (
                f"nothing changed; run `agent-pull{ws.flag}` and have the agent resolve it, or land"
                f" the work apart with `agent-push{ws.flag} --branch agent/{ws.name}`"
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
            commit_as = _committer(
                git, original, sign=self.request.sign and not self.request.staged
            )
            result, how = commit_as(tree, [start], message, {}), "squash"
        source = None if picks else head
        push = Push(self.branch, before, start, result, source, picks, self.request.staged, [])
        push = structs.replace(push, is_for_review=self.request.for_review)
        return self._review(push, how, joined.own, base, checked_out)

    def _review(
        self, push: Push, how: str, own: list[Commit], base: str | None, checked_out: bool
    ) -> Proposal:
        git, history = self.git, self.history
        had = [tip for tip in (push.start, push.before, base) if tip]
        fresh = objects.commits(git, [push.after], had)
        net = objects.changes(git, push.start, push.after)
        earlier = objects.changes_in(git, (commit.id for commit in fresh))
        hide = Globs(history.hide if history.uses_snapshots else (), ignore_case=True)
        hidden = [change for change in (*net, *earlier) if change.path in hide]
        if hidden and base:  # The user's own versions may pass from one branch to another.
            theirs = objects.listing(git, base)
            hidden = [change for change in hidden if change.new != theirs.get(change.path)]
        blobs = (change.new.id for change in (*net, *earlier) if change.new)
        sandbox_ids = {true: own for own, true in history.true.items() if true != own}
        shown = {commit.id: sandbox_ids.get(commit.id, commit.id) for commit in fresh}
        flagged = preview.flags(git, self.original, net, earlier, shown)
        elsewhere = None if checked_out else push.start
        flagged += preview.skipped_filters(git, self.original, elsewhere, [*net, *earlier])
        return Proposal(
            push,
            how,
            own,
            preview.diffstat(git, push.start or objects.tree_of(git, None), push.after),
            flagged,
            lfs.pointers(git, blobs),
            history.true,
            checked_out,
            _obstacle(self.original, net, earlier, [change.path for change in hidden]),
            sandbox_ids,
            len(fresh),
        )
