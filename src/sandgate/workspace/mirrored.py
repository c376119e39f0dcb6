"""The mirrored form: the agent's tree and git dir are a volume, and the clone follows it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import IO

from sandgate import process
from sandgate.errors import SandgateError
from sandgate.process import TooMuchOutput
from sandgate.text import printable
from sandgate.workspace import index, intake, lfs, moves, objects, refs
from sandgate.workspace.combine import Conflict, merge_trees
from sandgate.workspace.git import HostGit, InsideGit
from sandgate.workspace.objects import Change, Entry
from sandgate.workspace.refs import Refs
from sandgate.workspace.side import INCLUDE_SYSTEM, AgentSide, Offer

WORK = "refs/sandgate/work"
EDITED = "you have uncommitted edits to it in the sandbox clone"
_INDEX = ".git/sandgate-index"

# Prints sections with a NUL after each. The last is the working files as a commit, made through
# an index of our own so that the agent's staging is left alone.
_REPORT = f"""
[ -f .git/sandgate-ready ] || exit 0
cat .git/HEAD; printf '\\0'
ls -a .git; printf '\\0'
git for-each-ref --format='%(refname) %(objectname)'; printf '\\0'
cat .git/logs/refs/stash 2>/dev/null || :; printf '\\0'
cat .git/worktrees/*/HEAD 2>/dev/null || :; printf '\\0'
export GIT_INDEX_FILE={_INDEX}
rm -f {_INDEX}.lock
[ {_INDEX} -nt .git/index ] || cp -p .git/index {_INDEX} 2>/dev/null || :
git() {{ command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }}
git add -A --ignore-errors >&2 || :
head=$(git rev-parse -q --verify HEAD) || :
git commit-tree --no-gpg-sign -m Files ${{head:+-p $head}} "$(git write-tree)"
"""
_PACK = """
git cat-file --batch-check='%(objectname) %(rest)' | awk '$2 != "missing" {print $2 $1}' |
  git pack-objects -q --revs --stdout --delta-base-offset
"""


class Mirrored(AgentSide):
    def create(self, withheld: Collection[str] = ()) -> None:
        """The volume is filled at the next start."""
        state, (host, _) = self.state, moves.read(self.git)
        (self.git.git_dir / "sandgate-index").unlink(missing_ok=True)
        state.agreed, state.stale = host, True
        here = self._snapshot()
        unclean = self._paths(host.commit, here)
        state.shown = objects.edit_tree(
            self.git, here, {p: unclean[p].old for p in withheld if p in unclean}
        )
        self._pin(objects.carrier(self.git, state.shown, host.commit))
        state.save()

    def _edits(self, head: str | None, here: str) -> set[str]:
        return self._paths(self.state.shown, here).keys() & self._paths(head, here).keys()

    def private(self) -> list[str]:
        return sorted(self._edits(self.git.resolve("HEAD"), self._snapshot()))

    def _pin(self, work: str) -> None:
        if work != self.state.work:
            self.git.run("update-ref", WORK, work)
            self.state.work = work

    def report(self) -> bytes:
        """Changes whenever there is something to sync. Empty while the volume is."""
        assert self.inside
        return self.inside.using(**objects.CARRIER).shell(_REPORT)

    def _seed(self, inside: InsideGit) -> None:
        state = self.state
        assert state.work
        if state.stale:
            inside.shell("chmod -R u+rwX .; find . -mindepth 1 -delete")
            state.stale = False
        options = ("-q", "--template=", f"--object-format={self.ws.object_format}")
        inside.shell('git init "$@"; mkdir -p .git/hooks', *options)
        inside.run("config", *INCLUDE_SYSTEM)
        state.given, state.shallow, state.extras = {}, [], {}
        state.filled.pop("agent", None)
        tips = state.agreed.tips | {WORK: state.work}
        self.give(tips)
        self._deliver_lfs(sorted(lfs.folder_of(self.git.git_dir).glob("??/??/*")))
        moves.assign(inside, {}, state.agreed.branches)
        moves.point_head(inside, state.agreed)
        inside.run("read-tree", "--reset", "-u", state.work)
        inside.run("read-tree", "-m", state.agreed.commit or objects.tree_of(self.git, None))
        state.save()
        inside.shell(": >.git/sandgate-ready")

    def offer(self) -> Offer:
        state = self.state
        if not self.inside:
            busy = state.busy if state.busy.endswith("in the sandbox") else ""
            return Offer(state.agreed, busy.removesuffix(" in the sandbox"), work=state.work)
        if state.stale or not (report := self.report()):
            self._seed(self.inside)
            report = self.report()
        head, entries, named, stashes, trees, work, *_ = (
            *os.fsdecode(report).split("\0"),
            *[""] * 5,
        )
        pairs = [(name, tip) for name, _, tip in (row.partition(" ") for row in named.split("\n"))]
        offer = Offer.parse(head, pairs, stashes, trees.split())
        if not offer or not refs.is_id(work.strip()):
            raise SandgateError(
                "the agent's repository is damaged",
                f"`sandgate recreate{self.ws.flag} --discard-work` rebuilds it from the clone",
            )
        names = entries.split("\n")
        return offer._replace(
            busy=refs.under_way(names), work=work.strip(), uses_lfs="lfs" in names
        )

    def fill(self, inbox: intake.Inbox, tips: list[str], known: list[str]) -> None:
        if not self.inside:
            return
        wanted = "".join([*(f"{tip}\n" for tip in tips), *(f"{name} ^\n" for name in known)])
        with process.scratch_file() as pack:
            try:
                result = self.inside.runner.run(
                    ["sh", "-c", _PACK], stdin=wanted.encode(), stdout=pack, limit=intake.MAX_BYTES
                )
            except TooMuchOutput:
                result = None
                inbox.overflowed = True
            pack.flush()
            if result and not result.code:
                inbox.add_pack(pack)
            elif 1 < len(tips) <= 16:  # One bad branch must not block the others.
                for tip in tips:
                    self.fill(inbox, [tip], known)

    def open_lfs(self, oid: str) -> IO[bytes] | None:
        if not self.inside:
            return None
        file = process.scratch_file()
        argv = ["cat", f".git/lfs/objects/{lfs.place(oid)}"]
        self.inside.runner.run(argv, stdout=file, limit=lfs.MAX_BYTES)
        file.seek(0)
        return file

    def deliver(self, tips: list[str], lfs_objects: list[Path]) -> None:
        assert self.inside
        state = self.state
        held = objects.existing(self.git, [*state.agreed.tips.values(), *state.given.values()])
        # Ask rather than assume: the volume may be new.
        asked = objects.revisions(held)
        answers = self.inside.lines("cat-file", "--batch-check=%(objectname)", stdin=asked)
        wanted = objects.revisions(tips, set(held) & set(answers))
        with process.scratch_file() as pack:
            options = ("-q", "--revs", "--stdout", "--delta-base-offset")
            self.git.run("pack-objects", *options, stdin=wanted, stdout=pack)
            pack.seek(0)
            if any(os.pread(pack.fileno(), 4, 8)):
                self.inside.run("index-pack", "--stdin", stdin=pack)
        self._deliver_lfs(lfs_objects)

    def _deliver_lfs(self, files: list[Path]) -> None:
        assert self.inside
        for path in files:
            with path.open("rb") as file:
                target = f".git/lfs/objects/{lfs.place(path.name)}"
                self.inside.shell('mkdir -p "${1%/*}"; cat >"$1"', target, stdin=file)

    @property
    def _mirror(self) -> HostGit:
        """Git on an index of our own, which remembers what the clone's files were."""
        return self.git.using(GIT_INDEX_FILE=str(self.git.git_dir / "sandgate-index"))

    def _snapshot(self) -> str:
        live, own = self.git.git_dir / "index", self.git.git_dir / "sandgate-index"
        own.with_suffix(".lock").unlink(missing_ok=True)  # The workspace's lock covers it.
        if not own.exists() and live.exists():
            shutil.copy2(live, own)
        index.guard(self._mirror)  # The last `add` may have met a nested repository.
        self._mirror.attempt("add", "-A", "--ignore-errors")
        tree = self._mirror.text("write-tree")
        # `add` passes over what is tracked yet ignored, and what has no file of its own here.
        missed = {
            change.path: change.new
            for change in objects.changes(self.git, tree, self.git.resolve("HEAD"))
            if change.new and not change.old and os.path.lexists(self.ws.clone / change.path)
            if change.new.mode == objects.GITLINK or not (self.ws.clone / change.path).is_dir()
        }
        if missed:
            self._record(missed, tree)
            self._mirror.attempt("add", "-u", "--ignore-errors")
            tree = self._mirror.text("write-tree")
        return tree

    def _record(self, entries: dict[str, Entry | None] | dict[str, Entry], tree: str) -> None:
        info = objects.index_info(entries, len(tree))
        self._mirror.run("update-index", "-z", "--index-info", stdin=info)
        index.guard(self._mirror)

    def _paths(self, old: str | None, new: str | None) -> dict[str, Change]:
        return {change.path: change for change in objects.changes(self.git, old, new)}

    def _clashing(self, *trees: str) -> set[str]:
        if not index.folds_case(self.git):
            return set()
        return {path for tree in trees for path in index.clashing(objects.listing(self.git, tree))}

    def _send(self, work: str, here: str, agent: Refs, target: Refs) -> str:
        """Give the agent the files of commits made on the host, merged with its own changes."""
        git, shown = self.git, self.state.shown
        assert self.inside and shown
        changed, unclean = self._paths(shown, work), self._paths(target.commit, here)
        clashing = self._clashing(target.commit) if target.commit else set()
        entries = {
            path: (change if path in clashing else unclean.get(path, change)).new
            for path, change in self._paths(agent.commit, target.commit).items()
        }
        contested = {
            path: entries.pop(path) for path in (entries.keys() & changed.keys()) - clashing
        }
        tree = objects.edit_tree(git, objects.tree_of(git, work), entries)
        base = objects.carrier(git, shown)
        for path, entry in contested.items():
            sides = (tree, objects.edit_tree(git, shown, {path: entry}))
            try:
                tree = merge_trees(git, *(objects.carrier(git, side, base) for side in sides))
            except Conflict:
                self.state.notify(
                    f"you committed {printable(path)} while the agent was changing the same lines;"
                    " its file stays, so its next commit may undo yours"
                )
        updated = objects.carrier(self.git, tree, target.commit)
        self.give({WORK: updated})
        self.inside.using(GIT_INDEX_FILE=_INDEX).run("read-tree", "-m", "-u", work, updated)
        return updated

    def follow_files(self, work: str | None, host: Refs, agent: Refs, target: Refs) -> None:
        if not self.inside or not work:
            return
        here = self._snapshot()
        if agent.commit != target.commit:
            work = self._send(work, here, agent, target)
        self._pin(work)
        wanted = self._paths(here, work)
        edits = self._edits(host.commit, here)
        leaving = {
            index.fold(p) for p, change in wanted.items() if not change.new and p not in edits
        }
        clashing = self._clashing(work, here) if wanted else set()
        paused, writes = {}, {}
        for path, change in wanted.items():
            arrives = change.new and not change.old and change.new.mode != objects.GITLINK
            if path in edits or (arrives and self._occupied(path, leaving | clashing)):
                paused[path] = EDITED
            elif path not in clashing:
                writes[path] = change.new
        if writes:
            tree = objects.edit_tree(self.git, here, writes)
            result = self._mirror.attempt("read-tree", "-m", "-u", here, tree)
            if result.code:
                failed = writes.keys() & self._paths(self._snapshot(), tree).keys()
                paused |= dict.fromkeys(failed, f"git cannot write it here: {result.message}")
        if unwritten := {p: wanted[p].new for p in wanted if p in clashing and p not in paused}:
            self._record(unwritten, here)
        stale = {p: c.new for p, c in self._paths(work, self.state.shown).items() if p in paused}
        self.state.shown = objects.edit_tree(self.git, objects.tree_of(self.git, work), stale)
        self.state.paused = paused
        # Keeps `gc` away from both trees.
        if paused:
            self.git.run("update-ref", f"{WORK}-shown", objects.carrier(self.git, self.state.shown))

    def _occupied(self, path: str, excused: set[str]) -> bool:
        """Whether an ignored file of the user's is where the agent's would go."""
        clone = self.ws.clone
        if path in excused or index.fold(path) in excused:
            return False
        for step in (*reversed(Path(path).parents[:-1]), Path(path)):
            if (clone / step).is_symlink() or (clone / step).is_file():
                return index.fold(str(step)) not in excused
        below = (Path(parent, name) for parent, _, names in os.walk(clone / path) for name in names)
        return any(index.fold(str(file.relative_to(clone))) not in excused for file in below)

    def files(self) -> str:
        state, here = self.state, self._snapshot()
        assert state.work
        unseen = state.paused.keys() | self._clashing(state.work)
        theirs = self._paths(state.agreed.commit, state.work) if unseen else {}
        entries = {path: theirs[path].new for path in unseen & theirs.keys()}
        return objects.edit_tree(self.git, here, entries)

    def dirty(self) -> list[str]:
        return list(self._paths(self.git.resolve("HEAD"), self.files()))
