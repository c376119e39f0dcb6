"""The shared form: one tree of files, with the agent's git dir mounted over the host's."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from sandgate.container_paths import STORE
from sandgate.errors import SandgateError
from sandgate.git import index, lfs, objects, ref_store, refs, shallow
from sandgate.git.commands import HostGit
from sandgate.survey import git_dir, tree
from sandgate.survey.folder import Folder
from sandgate.workspace.sync import agent_report, offer
from sandgate.workspace.sync.agent_repo import INCLUDE_SYSTEM, UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.offer import Offer
from sandgate.workspace.sync.quarantine import Inbox
from sandgate.workspace.untrusted import remove_tree

STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uall")
_PACKED_HEADER = "# pack-refs with: \n"  # Git does without it, but the .NET SDK does not.


def ref_stamps(path: Path) -> list[tuple[object, ...]]:
    """Changes whenever a branch or HEAD may have moved, or an operation began or ended."""
    folder = Folder(path)
    stamps: list[tuple[object, ...]] = []
    with suppress(PermissionError, FileNotFoundError):  # The sync that follows reports it.
        stamps.append((refs.under_way(folder.names()),))
        top = [(name, path / name) for name in ("HEAD", "packed-refs")]
        found = [(name, file.lstat()) for name, file in top if os.path.lexists(file)]
        every = itertools.chain(found, folder.walk("refs"))
        for name, status in itertools.islice(every, git_dir.MAX_ENTRIES):
            stamps.append((name, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps


def status_paths(git: HostGit) -> list[str]:
    return [row[3:] for row in git.fields(*STATUS)]


class SharedRepo(AgentRepo):
    @property
    def folder(self) -> Folder:
        return Folder(self.ws.paths.agent_git)

    def create(self, withheld: Collection[str] = ()) -> None:
        host, one_way = ref_store.read(self.git)
        self.store(host.tips | one_way)
        # Built where no container can see it. Once it is moved, the host never writes it again.
        draft = self.ws.paths.agent_git_draft
        remove_tree(draft)
        git = HostGit(draft).initialise(self.ws.object_format, self.ws.paths.store / "objects")
        self.state.shallow = shallow.read(self.git.shallow_file)
        shallow.write(draft / "shallow", self.state.shallow)
        listed = sorted((host.branches | one_way).items())
        packed = "".join(f"{tip} {name}\n" for name, tip in listed)
        (draft / "packed-refs").write_text(_PACKED_HEADER + packed, errors="surrogateescape")
        ref_store.point_head(git, host)
        git.run("config", "core.bare", "false")
        git.run("config", *INCLUDE_SYSTEM)
        # A container sees other inode numbers and owners than the host, under most engines.
        git.run("config", "core.checkStat", "minimal")
        (draft / "objects/info/alternates").write_text(f"{STORE}/objects\n")
        (draft / "hooks").mkdir()
        if (self.git.git_dir / "index").exists():
            shutil.copy2(self.git.git_dir / "index", draft / "index")
        remove_tree(self.ws.paths.agent_git)
        self.ws.paths.agent_git.parent.mkdir(exist_ok=True)
        draft.rename(self.ws.paths.agent_git)
        self.state.agreed, self.state.given = host, one_way
        self.state.surveyed, self.state.surveyed_index = True, self._index_stamp()
        self.state.save()

    def _index_stamp(self) -> list[int]:
        try:
            status = (self.ws.paths.agent_git / "index").lstat()
        except OSError:
            return []
        return [status.st_mtime_ns, status.st_size]

    def needs_survey(self) -> bool:
        """The host sees the files itself. The agent's index and its worktrees take git inside."""
        state = self.state
        if not self.ws.engine:  # No sandbox has run yet.
            return False
        if self._index_stamp() != state.surveyed_index:
            return True
        if state.surveyed:
            return False
        had_worktrees = state.seen.get("clean_worktrees") or state.seen.get("dirty_worktrees")
        return bool(state.damage or had_worktrees) or os.path.lexists(
            self.ws.paths.agent_git / "worktrees"
        )

    def offer(self, *, thorough: bool) -> Offer:
        try:
            found = offer.from_listing(git_dir.read(self.folder), self.state.agreed)
        except PermissionError:
            found = Offer(self.state.agreed, damage=offer.CLOSED)
        self.state.damage = found.damage
        if not (thorough and self.inside and self.needs_survey()):
            return found
        stamp = self._index_stamp()
        report = agent_report.ask(self.ws, self.inside, sample=False, survey=True)
        if not report.survey:
            raise SandgateError(f"cannot look at the agent's index and worktrees: {report.problem}")
        self.state.surveyed_index = stamp
        return found._replace(survey=report.survey)

    def fill(self, inbox: Inbox, tips: list[str], known: list[str]) -> None:
        try:
            inbox.copy_from(self.folder)
        except PermissionError:
            self.state.damage = offer.CLOSED

    def has_lfs(self) -> bool:
        return os.path.lexists(self.folder.root / "lfs")

    def open_lfs(self, oid: str) -> IO[bytes] | None:
        return self.folder.open(f"lfs/objects/{lfs.place(oid)}")

    def files(self) -> str:
        if not self.inside or self.state.damage:
            with index.copy(self.git) as scratch:
                index.guard(scratch)
                tree.add_all(scratch.attempt)
                return scratch.text("write-tree")
        # Read from inside: the agent could turn a folder into a link while the host was reading it.
        report = agent_report.ask(self.ws, self.inside, sample=True, survey=False)
        refused = self.take({UNCOMMITTED: report.work}) if report.work else {}
        if refused or not report.work:
            reason = refused.get(UNCOMMITTED, report.problem)
            raise SandgateError(
                f"cannot take the agent's uncommitted files: {reason}",
                f"run `sandgate stop{self.ws.flag}`, and try again",
            )
        head = self.git.resolve("HEAD")
        # The clone's git decides which files count, as it does when nothing runs.
        counted = {path.rstrip("/") for path in self.changed()[0]}
        changes = objects.changes(self.git, head, report.work)
        entries = {change.path: change.new for change in changes if change.path in counted}
        return objects.edit_tree(self.git, objects.tree_of(self.git, head), entries)

    def changed(self) -> tuple[list[str], list[str]]:
        result = self.git.attempt(*STATUS)
        if result.code:
            raise self.git.failure("status", result)
        paths = [row[3:] for row in tree.fields(result.out)]
        closed = tree.closed_folders(result.err) + tree.unreadable(str(self.ws.clone), paths)
        if not closed and b"Permission denied" in result.err:
            closed = [result.message.split(":")[0]]
        return paths, sorted({path.rstrip("/") for path in closed})


class ForeignRepo(SharedRepo):
    """Any other git dir that an agent may have written. It is only ever read."""

    def __init__(self, repo: AgentRepo, path: Path) -> None:
        super().__init__(repo.ws, None)
        self.state, self._path = repo.state, path

    @property
    def folder(self) -> Folder:
        return Folder(self._path)
