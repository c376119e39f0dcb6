"""A workspace's two repositories and their state, and how objects cross between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from sandgate.base import process
from sandgate.base.filetree.folder import Folder
from sandgate.base.process import TooMuchOutput
from sandgate.git import lfs, objects, packs, ref_store
from sandgate.git.commands import InsideGit, Runner
from sandgate.workspace import clone_config
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report, quarantine
from sandgate.workspace.sync import state as states
from sandgate.workspace.sync.quarantine import MAX_REFS, Inbox, OverLimit
from sandgate.workspace.sync.state import State, SyncFailure

# Gemini turns git's system config off, and with it the user's identity and LFS.
INCLUDE_SYSTEM = ("include.path", "/etc/gitconfig")
# Among the names of what the quarantine has refused, these two are not refs.
UNCOMMITTED, EVERYTHING = "uncommitted files", "the agent's work"
# These keep the state's commits and trees from the user's `gc`.
WORK, _TREES, _SHOWN = (f"refs/sandgate/{name}" for name in ("work", "work-shown", "work-ignored"))
_MAX_RETRIED = 16
# These settings make git stream large files, so that packing fits in the sandbox's memory.
_PACK = """
git cat-file --batch-check='%(objectname) %(rest)' | awk '$2 != "missing" {print $2 $1}' |
  git -c core.bigFileThreshold=16m -c pack.threads=1 -c pack.windowMemory=64m \\
    -c core.packedGitLimit=128m -c core.packedGitWindowSize=16m \\
    pack-objects -q --revs --stdout --delta-base-offset
"""


def _to_hold(state: State) -> dict[str, tuple[str, ...]]:
    files, shown = state.files, state.shown.sample
    trees = tuple(sorted({files.base, files.clone} - {files.sample.tree}))
    return {WORK: (files.sample.commit,), _TREES: trees, _SHOWN: (shown.commit,) if shown else ()}


class AgentRepo:
    """Without `runner` no container runs, and nothing on the agent's side can be changed.

    `state` takes the place of the stored one.
    """

    def __init__(self, ws: Workspace, runner: Runner | None, state: State | None = None) -> None:
        self.ws = ws
        self.git = clone_git(ws)
        clone_config.ignore_desktop_files(ws)
        self.inside = InsideGit(runner, ws.flag) if runner else None
        self.state = state or states.read(ws)
        self.has_lfs = False  # What the agent's side said at the last look.
        self._saved = None if state else self.state

    def update(self, **parts: Any) -> None:
        """In memory, until the next `save`."""
        self.state = self.state.but(**parts)

    def update_files(self, **changes: Any) -> None:
        self.update(files=self.state.files.but(**changes))

    def update_branches(self, **changes: Any) -> None:
        self.update(branches=self.state.branches.but(**changes))

    def notify(self, message: str) -> None:
        self.state = self.state.with_notice(message)

    def take_notices(self) -> list[str]:
        notices = self.state.notices
        self.update(notices=[])
        self.save()
        return notices

    def hold_objects_anew(self) -> None:
        """The next `save` makes its refs again, as a new git dir needs."""
        self._saved = None

    def _holder(self, name: str, held: tuple[str, ...]) -> str | None:
        """The commit for that ref."""
        if name != _TREES:
            return next(iter(held), None)
        holder = None
        for tree in held:
            holder = objects.carrier(self.git, tree, holder)
        return holder

    def save(self) -> None:
        if self.state == self._saved:
            return
        before = _to_hold(self._saved) if self._saved else {}
        changed = {n: held for n, held in _to_hold(self.state).items() if held != before.get(n)}
        if changed:
            ref_store.set_or_delete(self.git, {n: self._holder(n, h) for n, h in changed.items()})
        states.write(self.ws, self.state)
        self._saved = self.state

    @property
    def own_git(self) -> InsideGit:
        assert self.inside
        return agent_report.own_git(self.ws, self.inside)

    def files(self) -> str:
        """A tree of the working files, committed or not: the agent's, with the user's edits."""
        state = self.state
        if state.waiting and state.waiting.side == "agent":
            return state.files.sample.tree
        # A submodule has no file, so a stopped sandbox lags there until its HEAD has followed.
        lag = objects.changes(self.git, state.branches.agreed.commit, self.git.resolve("HEAD"))
        links = {change.path: change.new for change in lag if objects.is_gitlink(change)}
        return objects.edit_tree(self.git, state.files.merged, links)

    def known(self) -> list[str]:
        """Objects that the agent has by right."""
        state, branches = self.state, self.state.branches
        tips = [*branches.agreed.tips.values(), *state.stored.values(), *branches.extras.values()]
        tips += [branches.staged] if branches.staged else []
        for sample in filter(None, (state.files.sample, state.shown.sample)):
            tips += [sample.commit, sample.tree]
        return tips

    def _fetch(self, inbox: Inbox, tips: list[str], known: list[str]) -> None:
        """Put the objects behind `tips` into the inbox."""
        if not self.inside:
            return
        wanted = "".join([*(f"{tip}\n" for tip in tips), *(f"{name} ^\n" for name in known)])
        with process.scratch_file() as pack:
            try:
                result = self.inside.runner.run(
                    ["sh", "-c", _PACK],
                    env=self.own_git.env,
                    stdin=wanted.encode(),
                    stdout=pack,
                    limit=quarantine.MAX_BYTES,
                )
            except TooMuchOutput:
                result = None
                inbox.overflowed = True
            pack.flush()
            if result and not result.code:
                inbox.add_pack(pack)
                return
        if result and result.was_killed:
            inbox.failure = self.inside.failure("pack-objects", result)
        elif 1 < len(tips) <= _MAX_RETRIED:  # One bad branch must not block the others.
            for tip in tips:
                self._fetch(inbox, [tip], known)
        elif result:
            inbox.unsent |= dict.fromkeys(tips, self.inside.failure("pack-objects", result).cause)
            # Our index may name a file that the agent's `gc` has since dropped. Have it made anew.
            self.inside.shell('rm -f "$1/source"', agent_report.OWN_GIT_DIR)

    def _open_lfs(self, oid: str) -> IO[bytes] | None:
        assert self.inside
        file = process.scratch_file()
        argv = ["cat", f".git/lfs/objects/{lfs.place(oid)}"]
        self.inside.runner.run(argv, stdout=file, limit=lfs.MAX_BYTES)
        file.seek(0)
        return file

    def _take(
        self,
        tips: dict[str, str],
        fill: Callable[[Inbox, list[str], list[str]], None],
        open_lfs: Callable[[str], IO[bytes] | None] | None,
    ) -> dict[str, str]:
        if len(tips) > MAX_REFS:
            raise OverLimit(f"{MAX_REFS:,} refs")
        known = self.known()
        inbox = Inbox(self.ws, self.state.files.sample.tree)
        refused = inbox.take(tips.values(), known, lambda *wanted: fill(inbox, *wanted))
        if refused and inbox.failure:
            self.update_branches(clone_failure=SyncFailure.of(inbox.failure))
        accepted = set(tips.values()) - set(refused) - set(known)
        if accepted and open_lfs:
            folder = lfs.folder_of(self.git.git_dir)
            for oid in lfs.referenced(self.git, objects.revisions(accepted, known)):
                if not (folder / lfs.place(oid)).exists() and (file := open_lfs(oid)):
                    lfs.keep(file, oid, folder)
        return {name: refused[tip] for name, tip in tips.items() if tip in refused}

    def take(self, tips: dict[str, str], pack: bytes = b"") -> dict[str, str]:
        """Bring the agent's `tips` into the clone. Returns the refused names, with reasons.

        `pack` has their objects, if the sandbox has sent those already.
        """

        def add_pack(inbox: Inbox, *_: object) -> None:
            with process.scratch_file(pack) as file:
                inbox.add_pack(file)

        if len(tips) <= MAX_REFS and set(tips.values()) <= set(self.known()):
            return {}
        open_lfs = self._open_lfs if self.has_lfs and self.inside else None
        return self._take(tips, add_pack if pack else self._fetch, open_lfs)

    def take_from(self, git_dir: Folder, tips: dict[str, str]) -> dict[str, str]:
        """The same from any other git dir that an agent may have written. It is only read."""
        return self._take(
            tips,
            lambda inbox, *_: inbox.copy_from(git_dir),
            lambda oid: git_dir.open(f"lfs/objects/{lfs.place(oid)}"),
        )

    def _lfs_objects(self, wanted: bytes) -> list[Path]:
        """Copies those that these revisions name to the store, and returns them."""
        folder = lfs.folder_of(self.git.git_dir)
        oids = lfs.referenced(self.git, wanted) if folder.exists() else set()
        return lfs.copy_between(oids, [folder], lfs.folder_of(self.ws.paths.store))

    def store(self, tips: dict[str, str]) -> list[Path]:
        """Append what `tips` need to the store, and return the LFS objects among it."""
        stored = self.state.stored
        if not (new := sorted(set(tips.values()) - set(stored.values()))):
            return []
        wanted = objects.revisions(new, objects.existing(self.git, stored.values()))
        packs.pack_into(
            self.git, self.git.git_dir / "objects", self.ws.paths.store / "objects", wanted
        )
        copied = self._lfs_objects(wanted)
        self.update(stored=stored | tips)
        return copied

    def _send_pack(self, receiver: InsideGit, wanted: bytes) -> None:
        with process.scratch_file() as pack:
            options = ("-q", "--revs", "--stdout", "--delta-base-offset")
            self.git.run("pack-objects", *options, stdin=wanted, stdout=pack)
            if packs.count_objects(pack):
                receiver.run("-c", "core.bigFileThreshold=16m", *packs.receiver(pack), stdin=pack)

    def send_lfs(self, files: Iterable[Path]) -> None:
        assert self.inside
        for path in files:
            with path.open("rb") as file:
                target = f".git/lfs/objects/{lfs.place(path.name)}"
                self.inside.shell('mkdir -p "${1%/*}"; cat >"$1"', target, stdin=file)

    def send_blobs(self, blobs: Iterable[str]) -> None:
        """To Sandgate's own git dir inside, from which they can be written as files."""
        if wanted := objects.revisions(set(blobs)):
            self._send_pack(self.own_git, wanted)
            self.send_lfs(self._lfs_objects(wanted))

    def give(self, tips: dict[str, str]) -> None:
        """Let the running agent's git see these commits."""
        assert self.inside
        lfs_objects, state = self.store(tips), self.state
        if (boundary := packs.read_shallow(self.git.shallow_file)) != state.given.shallow:
            self.inside.shell('printf "%s\\n" "$@" >.git/shallow', *boundary)
            self.update(given=state.given.but(shallow=boundary))
        had = [*state.branches.agreed.tips.values(), *state.given.refs.values()]
        held = objects.existing(self.git, had)
        # Ask rather than assume: the volume may be new.
        asked = objects.revisions(held)
        answers = self.inside.lines("cat-file", "--batch-check=%(objectname)", stdin=asked)
        self._send_pack(self.inside, objects.revisions(tips.values(), set(held) & set(answers)))
        self.send_lfs(lfs_objects)
        self.save()
