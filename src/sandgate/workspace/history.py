"""The record of which commits have been pulled from the original, or pushed to it.

On snapshots, a commit has one id in the sandbox and another in the original. The id in the original
is called its true id.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from sandgate.base import storage
from sandgate.config.globs import exactly
from sandgate.git import objects, packs, patches, ref_store, refs
from sandgate.git.combine import Settled
from sandgate.git.commands import HostGit, quote_path
from sandgate.git.objects import Commit
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import PastPushes, Push

_MOST_AMENDABLE = 20


class HistoryRecord(Struct):
    # The tips of the base branch that the sandbox has been given, by their ids in the sandbox. The
    # last is the current one.
    seen: list[str] = []
    pushes: list[Push] = []
    # A push that was about to land. `resolve_pending` looks in the original to see whether it did.
    pending: Push | None = None
    pending_for_audit: dict[str, Any] = {}
    hide: list[str] = []
    # The paths that are hidden because their content is a secret, and whether all the history that
    # the sandbox was given has been searched for such files.
    secret_files: list[str] = []
    is_judged: bool = False
    # Whether the sandbox gets snapshots. If so: the snapshots that have been made, oldest first,
    # and the true id of each sandbox commit.
    uses_snapshots: bool = False
    snapshots: list[str] = []
    true: dict[str, str] = {}
    # The paths that the snapshots have left out. None if no such list was recorded for them.
    hidden: list[str] | None = None
    is_sparse: bool = False  # The snapshots lack what is outside the original's sparse checkout.
    # After a sandbox has gone from snapshots back to the true history: its old snapshots and pushed
    # commits. Refs that the clone has kept may still descend from them.
    former: list[str] = []
    # A change of base is under way, or ended in a conflict. HEAD may therefore still descend from
    # the work of closed pushes (see `Push.is_closed`).
    is_moving: bool = False
    # The original's default branch, if that is not the base. `default_tips` lists the tips of
    # earlier bases, and then the tips of the default branch that the sandbox has been given.
    default_branch: str = ""
    default_tips: list[str] = []

    @property
    def hiding(self) -> list[str]:
        """The patterns of all hidden paths.

        The `hide` setting comes last, so that its exceptions win over `secret_files`.
        """
        return [*map(exactly, self.secret_files), *self.hide] if self.hide else []

    def add_secret_files(self, paths: Iterable[str]) -> None:
        self.secret_files = sorted({*self.secret_files, *paths})

    def follows(self, hide: Sequence[str]) -> bool:
        """Whether this value of the `hide` setting has already been applied to the workspace."""
        return self.is_judged and self.hide == list(hide)

    @property
    def given(self) -> list[str]:
        """The tips of all the history that the sandbox has had from the original."""
        return [*self.seen, *self.default_tips, *self.former]


class TransferHistory(HistoryRecord, kw_only=True):
    """A `HistoryRecord` together with its workspace, so that it can consult the repositories."""

    ws: Workspace

    @classmethod
    def load(cls, ws: Workspace) -> TransferHistory:
        stored = storage.read(
            ws.paths.transfer_history, HistoryRecord, if_damaged=ws.how_to_start_over
        )
        return cls(ws=ws, **structs.asdict(stored or HistoryRecord()))

    @property
    def record(self) -> HistoryRecord:
        """The fields that are stored, which are all but the workspace."""
        return HistoryRecord(*(getattr(self, name) for name in HistoryRecord.__struct_fields__))

    def save(self) -> None:
        storage.write(self.ws.paths.transfer_history, self.record)

    def matches_original(self, original: Original) -> bool:
        """Whether `original` has any of the base's tips that the workspace was given."""
        return bool(objects.existing(original.git, map(self.true_id, self.seen)))

    def archive(self, source: HostGit, landing: bytes) -> None:
        """Copy the objects that a push lands into the workspace's archive of pushed objects.

        Undo needs them, and so does the later check of whether the user kept the work. The original
        may drop them, because the push may be only staged, or on a branch that is then deleted.
        """
        (self.ws.paths.pushed_objects / "pack").mkdir(parents=True, exist_ok=True)
        packs.pack_into(source, source.git_dir / "objects", self.ws.paths.pushed_objects, landing)

    def with_archive(self, original: Original) -> HostGit:
        """Git in the original that also sees the archive, since `gc` may drop past pushes."""
        if not self.ws.paths.pushed_objects.exists():
            return original.git
        return original.git.using(
            GIT_ALTERNATE_OBJECT_DIRECTORIES=quote_path(self.ws.paths.pushed_objects)
        )

    def true_id(self, commit: str) -> str:
        return self.true.get(commit, commit)

    def resolve_pending(self, original: Original) -> None:
        """Record the push that was under way, if it landed."""
        if not self.pending:
            return
        push, self.pending = self.pending, None
        if push.staged:
            landed = not original.git.attempt("cat-file", "-e", push.after).code and not (
                {change.path for change in objects.changes(original.git, push.start, push.after)}
                & set(
                    original.git.fields("diff-index", "--cached", "-z", "--name-only", push.after)
                )
            )
        else:
            tip = original.tip(push.branch)
            landed = bool(tip and objects.contains(original.git, tip, push.after))
        details, self.pending_for_audit = self.pending_for_audit, {}
        if landed:
            self.pushes.append(push)
            if details:
                self.ws.audit("push", **push.for_audit, **details)
        self.save()

    def _received(
        self, original: Original, branch: str, tip: str | None
    ) -> tuple[list[Push], list[Commit]]:
        """The pushes whose work has reached `branch`, and the cherry-picked commits of the rest.

        Work counts however it arrived, such as by a merge, a rebase or a squash. It also counts if
        the branch has since dropped it.
        """
        others = [push for push in self.pushes if push.branch != branch or push.staged]
        if not tip or not others:
            return [push for push in self.pushes if push not in others], []
        times = [push.at for push in others if push.at]
        moves = original.former_tips(branch, min(times)) if times else []
        branches = ref_store.all_refs(original.git, refs.HEADS)
        # The user may have added to a push's branch before merging it.
        extended = {
            push.after: structs.replace(push, after=branches[refs.HEADS + push.branch])
            for push in others
            if not push.staged and refs.HEADS + push.branch in branches
        }
        tips = [tip, *(former for _, former in moves)]
        past_pushes = self._past_pushes(original, self.pushes, tips, list(extended.values()))
        dropped = [
            (when, former) for when, former in moves if not past_pushes.contains(tip, former)
        ]

        def is_taken_up(push: Push, by: str) -> bool:
            later = extended.get(push.after)
            if later and past_pushes.extends(later.after, push) and past_pushes.has(by, later):
                return True
            return past_pushes.has(by, push) or past_pushes.took_part_of(by, push)

        waiting, picked = [], []
        for push in others:
            tips_since_push = [
                tip,
                *(former for when, former in dropped if push.at and when >= push.at),
            ]
            if not any(is_taken_up(push, by) for by in tips_since_push):
                waiting.append(push)
                picked += [
                    found
                    for by in tips_since_push
                    for found in past_pushes.picked_by_hand(by, push)
                ]
        return [push for push in self.pushes if push not in waiting], picked

    def landed_on(self, original: Original, branch: str, tip: str | None) -> list[Push]:
        return self._received(original, branch, tip)[0]

    def _rebased_copies(
        self, histories: list[str], singles: set[str], picked: list[Commit]
    ) -> set[str]:
        """HEAD's commits that are copies of already transferred ones, as a rebase makes.

        `histories` and `singles` are the transferred commits, as in `Settled`. `picked` are pushed
        commits that the user has cherry-picked, and their objects are in the archive.
        """
        git = clone_git(self.ws)
        own = objects.commits(git, ["HEAD"], histories)
        if not own:
            return set()
        # Commits from before the agent's first own commit are left out. The agent has built on
        # them, so it would repeat one only on purpose.
        transferred = [*objects.commits(git, histories, own[0].parents), *picked]
        transferred += objects.commits_by_id(git, singles) if singles else []
        by_label = defaultdict(list)
        for old in transferred:
            by_label[old.label].append(old.id)
        new_ones = (found for found in own if found.id not in singles and len(found.parents) < 2)
        pairs = [(new.id, old) for new in new_ones for old in by_label[new.label]]
        ids = list({commit for pair in pairs for commit in pair})
        if picked:
            folders = map(quote_path, (self.ws.paths.pushed_objects, Original.of(self.ws).objects))
            git = git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=os.pathsep.join(folders))
        patch = dict(zip(ids, patches.of_each(git, ids), strict=True))
        return {new for new, old in pairs if patch[new] == patch[old]}

    def _withdrawn(self, sources: list[str]) -> list[str]:
        """The pushed tips in `sources` that the sandbox has since dropped, as by an amend."""
        if not sources:
            return []
        git = clone_git(self.ws)
        present = objects.existing(git, sources[-_MOST_AMENDABLE:])
        kept = ["HEAD", *ref_store.all_refs(git, refs.HEADS).values()]
        gone = {found.id for found in objects.commits(git, present, kept)} if present else set()
        gone.update(ref_store.all_refs(git, refs.REPLACED).values())
        return [source for source in sources if source in gone]

    def settled(self, original: Original, branch: str, tip: str | None) -> Settled:
        """The sandbox commits that `branch` has already had, and that must not land there again."""
        landed, picked = self._received(original, branch, tip)
        if branch == self.ws.base and self.is_moving:
            landed += [push for push in self.pushes if push.is_closed and push not in landed]
        sources = [push.source for push in landed if push.source]
        histories = [*(self.seen if branch == self.ws.base else ()), *self.former, *sources]
        singles = {commit for push in landed for commit in push.picked}
        if landed or picked or len(histories) > 1:
            singles |= self._rebased_copies(histories, singles, picked)
        return Settled(histories, singles, self._withdrawn(sources))

    def settled_by_true_id(self, original: Original, branch: str, tip: str | None) -> Settled:
        settled = self.settled(original, branch, tip)
        return Settled(
            [self.true_id(commit) for commit in settled.histories],
            {self.true_id(commit) for commit in settled.singles},
            [self.true_id(commit) for commit in settled.withdrawn],
        )

    def close_pushes(self, original: Original) -> None:
        """Before a change of base, mark past pushes as closed.

        Their work then stays on the branch that it was pushed to, and does not move to the new
        base.
        """
        base = self.ws.base
        done = self.surviving(original) + self.landed_on(original, base, original.tip(base))
        self.pushes = [
            structs.replace(push, is_closed=True) if push in done else push for push in self.pushes
        ]
        self.is_moving = True

    def finish_moving(self) -> None:
        """Record that HEAD has left the old base.

        If the agent later merges the old base, that is deliberate, so its commits stop counting as
        already transferred.
        """
        self.is_moving = False
        if not self.uses_snapshots:
            self.default_tips = list(dict.fromkeys([*self.seen[:-1], *self.default_tips]))
            self.seen = self.seen[-1:]

    def surviving(self, original: Original) -> list[Push]:
        """The pushes whose work the original still has. The user has thrown the others away."""
        self.resolve_pending(original)

        if not self.pushes:
            return []
        branches = ref_store.all_refs(original.git, refs.HEADS)
        tips = {push.branch: branches.get(refs.HEADS + push.branch) for push in self.pushes}
        base_and_head = [branches.get(refs.HEADS + self.ws.base), original.git.resolve("HEAD")]
        past_pushes = self._past_pushes(original, self.pushes, [*tips.values(), *base_and_head])

        def survives(push: Push) -> bool:
            branch_tip = tips[push.branch]
            if branch_tip and past_pushes.has(branch_tip, push, amended=not push.staged):
                return True
            return any(past_pushes.has(tip, push) for tip in base_and_head if tip)

        return list(filter(survives, self.pushes))

    def _past_pushes(
        self,
        original: Original,
        pushes: list[Push],
        tips: Iterable[str | None],
        supposed: Sequence[Push] = (),
    ) -> PastPushes:
        git = self.with_archive(original)
        return PastPushes(self.ws, original, git, pushes, filter(None, tips), supposed)
