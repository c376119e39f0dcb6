"""The files of a mirrored clone: the agent's, written there by the host, and the user's own edits.

Three trees tell them apart. `work` is the agent's latest sample, `shown` is what Sandgate last
wrote to the clone, and `here` is what the clone holds now.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from sandgate.git import index, objects
from sandgate.git.commands import GitError, HostGit
from sandgate.git.merges import Conflict, merge_trees
from sandgate.git.objects import GITLINK, Change, Entry
from sandgate.git.rollback import Checkouts
from sandgate.survey import tree as survey
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.state import SyncState

WORK, SHOWN = "refs/sandgate/work", "refs/sandgate/work-shown"
EDITED = "you have uncommitted edits to it in the sandbox clone"


class Mirror:
    def __init__(self, ws: Workspace, git: HostGit, state: SyncState) -> None:
        self._ws, self._git, self._state = ws, git, state
        # An index of our own, which remembers what the clone's files were.
        self._index = git.git_dir / "sandgate-index"
        self._own = git.using(GIT_INDEX_FILE=str(self._index))
        self._checkouts = Checkouts(
            self._own, ws.paths.showing_journal, position=lambda: state.shown
        )
        self.missed: list[str] = []  # What the last snapshot could not read.

    def recover(self) -> None:
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # The workspace's lock covers it.
        if self._checkouts.recover():
            index.guard(self._own)

    def start_from_clone(self, head: str | None, withheld: Collection[str] = ()) -> None:
        """Take the clone's files for the agent's, less uncommitted edits to `withheld`."""
        self._index.unlink(missing_ok=True)
        here = self.snapshot()
        unclean = self._paths(head, here)
        committed = {path: unclean[path].old for path in withheld if path in unclean}
        shown = objects.edit_tree(self._git, here, committed)
        self.pin(objects.carrier(self._git, shown, head))
        self._record_shown(shown, {})

    def pin(self, work: str) -> None:
        state = self._state
        if work == state.work:
            return
        if state.shown and not state.unshown:  # The last sample may be all that holds that tree.
            self._git.run("update-ref", SHOWN, objects.carrier(self._git, state.shown))
        self._git.run("update-ref", WORK, work)
        state.old_samples += [state.work] if state.work else []
        state.work, state.unshown = work, True
        state.save()

    def _record_shown(self, shown: str, paused: dict[str, str]) -> None:
        if paused:
            self._git.run("update-ref", SHOWN, objects.carrier(self._git, shown))
        self._state.shown, self._state.paused, self._state.unshown = shown, paused, False
        self._state.save()

    def snapshot(self) -> str:
        try:
            return self._snapshot()
        except GitError:  # A `gc` in the clone drops files that only our index names.
            return self._snapshot(start=self._state.shown)

    def _snapshot(self, start: str | None = None) -> str:
        live = self._git.git_dir / "index"
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        if start:
            self._index.unlink(missing_ok=True)
            self._own.run("-c", "core.ignoreCase=false", "read-tree", start)
        elif not self._index.exists() and live.exists():
            shutil.copy2(live, self._index)
        index.guard(self._own)  # The last `add` may have met a nested repository.
        self.missed = survey.add_all(self._own.attempt).missed
        tree = self._own.text("write-tree")
        # `add` passes over what is tracked yet ignored, and what has no file of its own here.
        passed_over = {}
        for change in objects.changes(self._git, tree, self._git.resolve("HEAD")):
            path = self._ws.clone / change.path
            if not change.new or change.old or not os.path.lexists(path):
                continue
            if change.new.mode == GITLINK or not path.is_dir():
                passed_over[change.path] = change.new
        if passed_over:
            self._record(passed_over)
            self._own.attempt("add", "-u", "--ignore-errors")
            tree = self._own.text("write-tree")
        return tree

    def _record(self, entries: Mapping[str, Entry | None]) -> None:
        index.set_entries(self._own, entries)
        index.guard(self._own)

    def _paths(self, old: str | None, new: str | None) -> dict[str, Change]:
        return {change.path: change for change in objects.changes(self._git, old, new)}

    def _clashing(self, *trees: str) -> set[str]:
        if not index.folds_case(self._git):
            return set()
        return {path for tree in trees for path in index.clashing(objects.listing(self._git, tree))}

    def edits(self, head: str | None, here: str) -> set[str]:
        """The user's uncommitted changes."""
        return self._paths(self._state.shown, here).keys() & self._paths(head, here).keys()

    def with_commits(
        self, work: str, here: str, old: str | None, new: str | None
    ) -> tuple[str, list[str]]:
        """The agent's files once its HEAD goes from `old` to `new`, and the paths that conflict."""
        git, shown = self._git, self._state.shown
        tree = objects.tree_of(git, work)
        if old == new:
            return tree, []
        assert shown
        changed, unclean = self._paths(shown, work), self._paths(new, here)
        lacking = self._paths(work, new)
        clashing = self._clashing(new) if new else set()
        entries: dict[str, Entry | None] = {}
        contested: dict[str, Entry | None] = {}
        for path, change in self._paths(old, new).items():
            if path in clashing:
                entries[path] = change.new
            elif path in lacking:
                # The user may have committed only part of what the clone's file holds.
                wanted = unclean.get(path, change).new
                (contested if path in changed else entries)[path] = wanted
        tree, conflicts = objects.edit_tree(git, tree, entries), []
        for path, entry in contested.items():
            base = objects.carrier(git, shown)
            sides = (tree, objects.edit_tree(git, shown, {path: entry}))
            try:
                tree = merge_trees(git, *(objects.carrier(git, side, base) for side in sides))
            except Conflict:
                conflicts.append(path)
        return tree, conflicts

    def files(self, here: str, head: str | None) -> str:
        """The agent's files, with those of the user's edits that were made on top of them.

        An edit to an older version is left out, since it would undo what the agent did meanwhile.
        """
        state = self._state
        assert state.work
        agents, _ = self.with_commits(state.work, here, state.agreed.commit, head)
        if not (edits := self.edits(head, here)):
            return agents
        outdated = self._paths(state.shown, agents).keys()
        mine = {
            path: c for path, c in self._paths(agents, here).items() if path in edits - outdated
        }
        # Otherwise an agent could get the user's ignored files committed, by ceasing to ignore them.
        upstream = self._paths(self._git.resolve(self._ws.origin), here)
        ignores_changed = any(os.path.basename(path) == ".gitignore" for path in upstream)
        entries = {path: c.new for path, c in mine.items() if c.old or not ignores_changed}
        return objects.edit_tree(self._git, agents, entries)

    def show(self, here: str, head: str | None) -> None:
        """Write the pinned sample to the clone, except where that would overwrite the user's edit."""
        git, work = self._git, self._state.work
        assert work
        wanted, edits = self._paths(here, work), self.edits(head, here)
        leaving = {
            index.fold(p) for p, change in wanted.items() if not change.new and p not in edits
        }
        clashing = self._clashing(work, here) if wanted else set()
        paused, writes = {}, {}
        for path, change in wanted.items():
            arrives = change.new and not change.old and change.new.mode != GITLINK
            if path in edits or (arrives and self._occupied(path, leaving | clashing)):
                paused[path] = EDITED
            elif path not in clashing:
                writes[path] = change
        with self._checkouts.undoable(list(writes.values())):
            paused |= self._write(here, writes)
            if unwritten := (wanted.keys() & clashing) - paused.keys():
                self._record({path: wanted[path].new for path in unwritten})
            behind = self._paths(work, self._state.shown) if paused else {}
            stale = {path: change.new for path, change in behind.items() if path in paused}
            self._record_shown(objects.edit_tree(git, objects.tree_of(git, work), stale), paused)

    def _write(self, here: str, writes: Mapping[str, Change]) -> dict[str, str]:
        """Returns the paths that could not be written, with the reason."""
        if not writes:
            return {}
        tree = objects.edit_tree(self._git, here, {path: c.new for path, c in writes.items()})
        result = self._own.attempt("read-tree", "-m", "-u", here, tree)
        if not result.code:
            return {}
        if result.was_killed or b"No space left" in result.err:
            raise self._own.failure("read-tree", result)
        failed = writes.keys() & self._paths(self.snapshot(), tree).keys()
        return dict.fromkeys(failed, f"git cannot write it here: {result.message}")

    def _occupied(self, path: str, excused: set[str]) -> bool:
        """Whether an ignored file of the user's is where the agent's would go."""
        clone = self._ws.clone
        if path in excused or index.fold(path) in excused:
            return False
        for step in (*reversed(Path(path).parents[:-1]), Path(path)):
            if (clone / step).is_symlink() or (clone / step).is_file():
                return index.fold(str(step)) not in excused
        below = (Path(parent, name) for parent, _, names in os.walk(clone / path) for name in names)
        return any(index.fold(str(file.relative_to(clone))) not in excused for file in below)
