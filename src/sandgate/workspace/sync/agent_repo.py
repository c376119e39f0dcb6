"""The agent's repository and the clone as a pair: their sync state, and copying git objects.

The agent's objects reach the clone through the quarantine. Objects for the agent are also added to
the store, which holds everything that the agent has been given.
"""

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

# Gemini turns off git's system config, which holds the user's identity and the LFS settings. The
# agent's repository therefore includes that file explicitly.
INCLUDE_SYSTEM = ("include.path", "/etc/gitconfig")
# `Branches.refused` is keyed by the names of refs, and by these two labels.
UNCOMMITTED, EVERYTHING = "uncommitted files", "the agent's work"
# These refs in the clone keep the user's `gc` from dropping the commits and trees that the sync
# state names.
WORK, _TREES_REF, _SHOWN_REF = (
    f"refs/sandgate/{name}" for name in ("work", "work-shown", "work-ignored")
)
_MAX_RETRIED = 16
# These settings make git stream large files, so that packing fits in the sandbox's memory.
_PACK_SCRIPT = """
git cat-file --batch-check='%(objectname) %(rest)' |
  sed -e '/ missing$/d' -e 's/\\(.*\\) \\(.*\\)/\\2\\1/' |
  git -c core.bigFileThreshold=16m -c pack.threads=1 -c pack.windowMemory=64m \\
    -c core.packedGitLimit=128m -c core.packedGitWindowSize=16m \\
    pack-objects -q --revs --stdout --delta-base-offset
"""


def _objects_to_protect(state: State) -> dict[str, tuple[str, ...]]:
    files, shown = state.files, state.shown.sample
    trees = tuple(sorted({files.base, files.clone} - {files.sample.tree}))
    return {
        WORK: (files.sample.commit,),
        _TREES_REF: trees,
        _SHOWN_REF: (shown.commit,) if shown else (),
    }


class AgentRepo:
    """A workspace's two repositories, with the state of their sync.

    `runner` is None when no container runs, and then nothing on the agent's side can be changed. If
    `state` is given, it is used in place of the stored state.
    """

    def __init__(self, ws: Workspace, runner: Runner | None, state: State | None = None) -> None:
        self.ws = ws
        self.git = clone_git(ws)
        clone_config.ignore_desktop_files(ws)
        self.inside = InsideGit(runner, ws.flag) if runner else None
        self.state = state or states.read(ws)
        self.has_lfs = False  # Whether the agent's latest report said that it has LFS objects.
        self._saved = None if state else self.state

    def update(self, **parts: Any) -> None:
        """Change parts of the state in memory. `save` stores them."""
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
        """Have the next `save` write all the refs that protect the state's objects from `gc`.

        A new git dir has none of them.
        """
        self._saved = None

    def _protecting_commit(self, name: str, held: tuple[str, ...]) -> str | None:
        """The commit that the ref `name` must point to, to protect the objects `held` from `gc`."""
        if name != _TREES_REF:
            return next(iter(held), None)
        holder = None
        for tree in held:
            holder = objects.carrier(self.git, tree, holder)
        return holder

    def save(self) -> None:
        if self.state == self._saved:
            return
        before = _objects_to_protect(self._saved) if self._saved else {}
        changed = {
            n: held for n, held in _objects_to_protect(self.state).items() if held != before.get(n)
        }
        if changed:
            ref_store.set_or_delete(
                self.git, {n: self._protecting_commit(n, h) for n, h in changed.items()}
            )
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
        # A submodule's commit is not a file that a sync writes. So the sample of a stopped sandbox
        # lacks any change to one that the clone's HEAD has, and that change is added here.
        lag = objects.changes(self.git, state.branches.agreed.commit, self.git.resolve("HEAD"))
        links = {change.path: change.new for change in lag if objects.is_gitlink(change)}
        return objects.edit_tree(self.git, state.files.merged, links)

    def known(self) -> list[str]:
        """The commits and trees that the agent has been given, or that were accepted from it."""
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
                    ["sh", "-c", _PACK_SCRIPT],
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
            # The index in Sandgate's git dir inside the sandbox may name a blob that the agent's
            # `gc` has since dropped. Removing this file has that index made anew.
            self.inside.shell('rm -f "$1/source"', agent_report.own_git_dir(self.ws))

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

        `pack` holds the objects of the tips, if the sandbox has already sent them.
        """

        def add_pack(inbox: Inbox, *_: object) -> None:
            with process.scratch_file(pack) as file:
                inbox.add_pack(file)

        if len(tips) <= MAX_REFS and set(tips.values()) <= set(self.known()):
            return {}
        open_lfs = self._open_lfs if self.has_lfs and self.inside else None
        return self._take(tips, add_pack if pack else self._fetch, open_lfs)

    def take_from(self, git_dir: Folder, tips: dict[str, str]) -> dict[str, str]:
        """Like `take`, but from a git dir on the host that an agent may have written.

        That git dir is only read, and no git runs in it.
        """
        return self._take(
            tips,
            lambda inbox, *_: inbox.copy_from(git_dir),
            lambda oid: git_dir.open(f"lfs/objects/{lfs.place(oid)}"),
        )

    def _store_lfs_objects(self, wanted: bytes) -> list[Path]:
        """Copy to the store the LFS objects that the revisions `wanted` need, and return them."""
        folder = lfs.folder_of(self.git.git_dir)
        oids = lfs.referenced(self.git, wanted) if folder.exists() else set()
        return lfs.copy_between(oids, [folder], lfs.folder_of(self.ws.paths.store))

    def store(self, tips: dict[str, str]) -> list[Path]:
        """Add the objects that `tips` need to the store, and return the LFS objects among them."""
        stored = self.state.stored
        if not (new := sorted(set(tips.values()) - set(stored.values()))):
            return []
        wanted = objects.revisions(new, objects.existing(self.git, stored.values()))
        packs.pack_into(
            self.git, self.git.git_dir / "objects", self.ws.paths.store / "objects", wanted
        )
        copied = self._store_lfs_objects(wanted)
        self.update(stored=stored | tips)
        return copied

    def _send_pack(self, receiver: InsideGit, wanted: bytes) -> None:
        with process.scratch_file() as pack:
            options = ("-q", "--revs", "--stdout", "--delta-base-offset")
            self.git.run("pack-objects", *options, stdin=wanted, stdout=pack)
            if packs.count_objects(pack):
                receiver.run(
                    "-c", "core.bigFileThreshold=16m", *packs.import_command(pack), stdin=pack
                )

    def send_lfs(self, files: Iterable[Path]) -> None:
        assert self.inside
        for path in files:
            with path.open("rb") as file:
                target = f".git/lfs/objects/{lfs.place(path.name)}"
                self.inside.shell('mkdir -p "${1%/*}"; cat >"$1"', target, stdin=file)

    def send_blobs(self, blobs: Iterable[str]) -> None:
        """Send blobs to Sandgate's own git dir in the sandbox, to be written as files."""
        if wanted := objects.revisions(set(blobs)):
            self._send_pack(self.own_git, wanted)
            self.send_lfs(self._store_lfs_objects(wanted))

    def give(self, tips: dict[str, str]) -> None:
        """Let the running agent's git see these commits."""
        assert self.inside
        lfs_objects, state = self.store(tips), self.state
        if (boundary := packs.read_shallow(self.git.shallow_file)) != state.given.shallow:
            self.inside.shell('printf "%s\\n" "$@" >.git/shallow', *boundary)
            self.update(given=state.given.but(shallow=boundary))
        had = [*state.branches.agreed.tips.values(), *state.given.refs.values()]
        held = objects.existing(self.git, had)
        # Ask the sandbox which of these commits it really has, since its volume may be new.
        asked = objects.revisions(held)
        answers = self.inside.lines("cat-file", "--batch-check=%(objectname)", stdin=asked)
        self._send_pack(self.inside, objects.revisions(tips.values(), set(held) & set(answers)))
        self.send_lfs(lfs_objects)
        self.save()
