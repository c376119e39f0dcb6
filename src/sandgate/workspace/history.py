"""What has crossed between the original and the sandbox, and under which ids."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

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
    # Tips of the base branch that the sandbox has had, as sandbox commits. The last is current.
    seen: list[str] = []
    pushes: list[Push] = []
    # A push that was about to land. Whether it did is read from the original.
    pending: Push | None = None
    hide: list[str] = []
    # Those that are hidden for what they hold, and whether all that was given has been looked at.
    secret_files: list[str] = []
    is_judged: bool = False
    # With snapshots: those made, oldest first, and the true commit for each sandbox commit.
    uses_snapshots: bool = False
    snapshots: list[str] = []
    true: dict[str, str] = {}
    # The paths that they have left out. None if they are from before this was recorded.
    hidden: list[str] | None = None
    # Once the history is back: the snapshots and pushed commits that kept refs may rest on.
    former: list[str] = []
    # The base is changing, or did with a conflict. So HEAD may still rest on the closed pushes.
    is_moving: bool = False
    # The original's default branch, where that is not the base. Its tips are as with `seen`, and
    # come after those of earlier bases.
    default_branch: str = ""
    default_tips: list[str] = []

    @property
    def hiding(self) -> list[str]:
        """The patterns in force. The setting comes last, so that its exceptions decide."""
        return [*map(exactly, self.secret_files), *self.hide] if self.hide else []

    def add_secret_files(self, paths: Iterable[str]) -> None:
        self.secret_files = sorted({*self.secret_files, *paths})

    def follows(self, hide: Sequence[str]) -> bool:
        return self.is_judged and self.hide == list(hide)

    @property
    def given(self) -> list[str]:
        """The tips of all the history that the sandbox has had from the original."""
        return [*self.seen, *self.default_tips, *self.former]


class TransferHistory(HistoryRecord, kw_only=True):
    """The record, with the workspace that it is about."""

    ws: Workspace

    @classmethod
    def load(cls, ws: Workspace) -> TransferHistory:
        stored = storage.read(
            ws.paths.transfer_history, HistoryRecord, if_damaged=ws.how_to_start_over
        )
        return cls(ws=ws, **structs.asdict(stored or HistoryRecord()))

    @property
    def record(self) -> HistoryRecord:
        """The part that can be stored."""
        return HistoryRecord(*(getattr(self, name) for name in HistoryRecord.__struct_fields__))

    def save(self) -> None:
        storage.write(self.ws.paths.transfer_history, self.record)

    def is_about(self, original: Original) -> bool:
        """Whether this repository has the history that the workspace was given."""
        return bool(objects.existing(original.git, map(self.true_id, self.seen)))

    def archive(self, source: HostGit, landing: bytes) -> None:
        """Keep a copy of what a push lands, for undo and to tell later whether it was taken up.

        No ref in the original need hold it: it may be staged, or on a branch that is then deleted.
        """
        (self.ws.paths.pushed_objects / "pack").mkdir(parents=True, exist_ok=True)
        packs.pack_into(source, source.git_dir / "objects", self.ws.paths.pushed_objects, landing)

    def with_archive(self, original: Original) -> HostGit:
        """The original's git, which also sees what its `gc` may have dropped of past pushes."""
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
        if landed:
            self.pushes.append(push)
        self.save()

    def _received(
        self, original: Original, branch: str, tip: str | None
    ) -> tuple[list[Push], list[Commit]]:
        """The pushes whose work `branch` has had, and the commits that it has had of the others.

        It makes no difference in what shape it got them, or whether it still has them.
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
        uptake = self._uptake(original, self.pushes, tips, list(extended.values()))
        dropped = [(when, former) for when, former in moves if not uptake.contains(tip, former)]

        def is_taken_up(push: Push, by: str) -> bool:
            later = extended.get(push.after)
            if later and uptake.extends(later.after, push) and uptake.has(by, later):
                return True
            return uptake.has(by, push) or uptake.took_part_of(by, push)

        waiting, picked = [], []
        for push in others:
            had = [tip, *(former for when, former in dropped if push.at and when >= push.at)]
            if not any(is_taken_up(push, by) for by in had):
                waiting.append(push)
                picked += [found for by in had for found in uptake.picked_by_hand(by, push)]
        return [push for push in self.pushes if push not in waiting], picked

    def landed_on(self, original: Original, branch: str, tip: str | None) -> list[Push]:
        return self._received(original, branch, tip)[0]

    def _copies(self, histories: list[str], singles: set[str], picked: list[Commit]) -> set[str]:
        """HEAD's commits that repeat one which has crossed, as they do after a rebase.

        `picked` are commits of the archive.
        """
        git = clone_git(self.ws)
        own = objects.commits(git, ["HEAD"], histories)
        if not own:
            return set()
        # The agent has built on what is older, so it repeats that only on purpose.
        crossed = [*objects.commits(git, histories, own[0].parents), *picked]
        crossed += objects.described(git, singles) if singles else []
        by_label = defaultdict(list)
        for old in crossed:
            by_label[old.label].append(old.id)
        new_ones = (found for found in own if found.id not in singles and len(found.parents) < 2)
        pairs = [(new.id, old) for new in new_ones for old in by_label[new.label]]
        ids = list({commit for pair in pairs for commit in pair})
        if picked:
            folders = map(quote_path, (self.ws.paths.pushed_objects, Original.of(self.ws).objects))
            git = git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=os.pathsep.join(folders))
        patch = dict(zip(ids, patches.of_each(git, ids), strict=True))
        return {new for new, old in pairs if patch[new] == patch[old]}

    def _left_behind(self, sources: list[str]) -> list[str]:
        """Those that their own branch no longer has, as after an amend."""
        if not sources:
            return []
        git = clone_git(self.ws)
        present = objects.existing(git, sources[-_MOST_AMENDABLE:])
        kept = ["HEAD", *ref_store.all_refs(git, refs.HEADS).values()]
        gone = {found.id for found in objects.commits(git, present, kept)} if present else set()
        gone.update(ref_store.all_refs(git, refs.REPLACED).values())
        return [source for source in sources if source in gone]

    def settled(self, original: Original, branch: str, tip: str | None) -> Settled:
        landed, picked = self._received(original, branch, tip)
        if branch == self.ws.base and self.is_moving:
            landed += [push for push in self.pushes if push.is_closed and push not in landed]
        sources = [push.source for push in landed if push.source]
        histories = [*(self.seen if branch == self.ws.base else ()), *self.former, *sources]
        singles = {commit for push in landed for commit in push.picked}
        if landed or picked or len(histories) > 1:
            singles |= self._copies(histories, singles, picked)
        return Settled(histories, singles, self._left_behind(sources))

    def settled_by_true_id(self, original: Original, branch: str, tip: str | None) -> Settled:
        settled = self.settled(original, branch, tip)
        return Settled(
            [self.true_id(commit) for commit in settled.histories],
            {self.true_id(commit) for commit in settled.singles},
            [self.true_id(commit) for commit in settled.withdrawn],
        )

    def close_pushes(self, original: Original) -> None:
        """Before a change of base. Work that has been pushed stays on the branch that it went to."""
        base = self.ws.base
        done = self.surviving(original) + self.landed_on(original, base, original.tip(base))
        self.pushes = [
            structs.replace(push, is_closed=True) if push in done else push for push in self.pushes
        ]
        self.is_moving = True

    def finish_moving(self) -> None:
        """HEAD has left the old base. If the agent merges that branch later, it means to."""
        self.is_moving = False
        if not self.uses_snapshots:
            self.default_tips = list(dict.fromkeys([*self.seen[:-1], *self.default_tips]))
            self.seen = self.seen[-1:]

    def surviving(self, original: Original) -> list[Push]:
        """The pushes whose work the original still has, as opposed to having thrown it away."""
        self.resolve_pending(original)

        if not self.pushes:
            return []
        branches = ref_store.all_refs(original.git, refs.HEADS)
        tips = {push.branch: branches.get(refs.HEADS + push.branch) for push in self.pushes}
        usual = [branches.get(refs.HEADS + self.ws.base), original.git.resolve("HEAD")]
        uptake = self._uptake(original, self.pushes, [*tips.values(), *usual])

        def survives(push: Push) -> bool:
            own = tips[push.branch]
            if own and uptake.has(own, push, amended=not push.staged):
                return True
            return any(uptake.has(tip, push) for tip in usual if tip)

        return list(filter(survives, self.pushes))

    def _uptake(
        self,
        original: Original,
        pushes: list[Push],
        tips: Iterable[str | None],
        supposed: Sequence[Push] = (),
    ) -> PastPushes:
        git = self.with_archive(original)
        return PastPushes(self.ws, original, git, pushes, filter(None, tips), supposed)
