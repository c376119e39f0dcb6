"""The agent's side of a workspace: the little that differs between its two forms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import IO

from sandgate.errors import SandgateError
from sandgate.git import lfs, objects, packs, shallow
from sandgate.git.commands import InsideGit, Runner
from sandgate.git.refs import Refs
from sandgate.workspace import clone_config
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.offer import Offer
from sandgate.workspace.sync.quarantine import MAX_REFS, Inbox, OverLimit
from sandgate.workspace.sync.state import SyncState

# Gemini turns git's system config off, and with it the user's identity and LFS.
INCLUDE_SYSTEM = ("include.path", "/etc/gitconfig")
UNCOMMITTED = "uncommitted files"


class Damaged(SandgateError):
    def __init__(self, ws: Workspace, how: str) -> None:
        super().__init__(
            f"the agent's git dir is damaged: {how}",
            f"`sandgate recreate{ws.flag}` repairs it, and keeps the commits and files",
        )


class AgentRepo(ABC):
    """Without `runner` no container runs, and nothing on that side can be changed."""

    def __init__(self, ws: Workspace, runner: Runner | None) -> None:
        self.ws = ws
        self.git = clone_git(ws)
        clone_config.ignore_desktop_files(ws)
        self.state = SyncState(ws)
        self.inside = InsideGit(runner, ws.flag) if runner else None

    @abstractmethod
    def create(self, withheld: Collection[str] = ()) -> None:
        """Start afresh from the clone's refs and files, less uncommitted edits to `withheld`."""

    @abstractmethod
    def offer(self, *, thorough: bool) -> Offer:
        """With `thorough`, a running sandbox is also surveyed."""

    @abstractmethod
    def fill(self, inbox: Inbox, tips: list[str], known: list[str]) -> None:
        """Put the objects behind `tips` into the inbox."""

    @abstractmethod
    def has_lfs(self) -> bool: ...

    @abstractmethod
    def open_lfs(self, oid: str) -> IO[bytes] | None: ...

    @abstractmethod
    def files(self) -> str:
        """A tree in the clone that holds the working files, committed or not."""

    @abstractmethod
    def changed(self) -> tuple[list[str], list[str]]:
        """The paths that differ from HEAD, and those in the clone that could not be read."""

    @abstractmethod
    def needs_survey(self) -> bool:
        """Whether the sandbox may hold work that only a look from inside would find."""

    def recover(self) -> None:  # noqa: B027
        """Undo a carrying of files that was cut short."""

    def deliver(self, tips: list[str], lfs_objects: list[Path]) -> None:  # noqa: B027
        """Make stored objects readable inside, where the store itself is not."""

    def keep_files(self, work: str) -> None:  # noqa: B027
        """Hold on to a sample of the agent's files, without writing them to the clone."""

    def follow_files(self, work: str | None, host: Refs, agent: Refs, target: Refs) -> None:  # noqa: B027
        """Carry files between the two trees, where there are two."""

    def private(self) -> list[str]:
        """The user's uncommitted edits in the clone that the agent has not seen."""
        return []

    def known(self) -> list[str]:
        """Objects that the agent has by right."""
        state = self.state
        tips = [*state.agreed.tips.values(), *state.stored.values(), *state.extras.values()]
        tips += [state.staged] if state.staged else []
        return [*tips, state.work, f"{state.work}^{{tree}}"] if state.work else tips

    def take(self, tips: dict[str, str]) -> dict[str, str]:
        """Bring the agent's `tips` into the clone. Returns the refused names, with reasons."""
        if len(tips) > MAX_REFS:
            raise OverLimit(f"{MAX_REFS:,} refs")
        inbox, known = Inbox(self.ws), self.known()
        refused = inbox.take(tips.values(), known, lambda *wanted: self.fill(inbox, *wanted))
        if refused and inbox.failure:
            self.state.block(inbox.failure)
        accepted = set(tips.values()) - set(refused) - set(known)
        if accepted and self.has_lfs():
            folder = lfs.folder_of(self.git.git_dir)
            for oid in lfs.referenced(self.git, objects.revisions(accepted, known)):
                if not (folder / lfs.place(oid)).exists() and (file := self.open_lfs(oid)):
                    lfs.keep(file, oid, folder)
        return {name: refused[tip] for name, tip in tips.items() if tip in refused}

    def store(self, tips: dict[str, str]) -> list[Path]:
        """Append what `tips` need to the store, and return the LFS objects among it."""
        stored = self.state.stored
        if not (new := sorted(set(tips.values()) - set(stored.values()))):
            return []
        wanted = objects.revisions(new, objects.existing(self.git, stored.values()))
        packs.pack_into(
            self.git, self.git.git_dir / "objects", self.ws.paths.store / "objects", wanted
        )
        copied = []
        if (folder := lfs.folder_of(self.git.git_dir)).exists():
            oids = lfs.referenced(self.git, wanted)
            copied = lfs.copy_between(oids, [folder], lfs.folder_of(self.ws.paths.store))
        stored.update(tips)
        return copied

    def give(self, tips: dict[str, str]) -> None:
        """Let the running sandbox's git see these objects."""
        assert self.inside
        lfs_objects = self.store(tips)
        if (boundary := shallow.read(self.git.shallow_file)) != self.state.shallow:
            self.inside.shell('printf "%s\\n" "$@" >.git/shallow', *boundary)
            self.state.shallow = boundary
        self.deliver(list(tips.values()), lfs_objects)
