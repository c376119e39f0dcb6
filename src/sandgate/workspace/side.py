"""The agent's side of a workspace: the little that differs between its two forms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from sandgate.workspace import lfs, objects, refs
from sandgate.workspace.git import InsideGit, Runner
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import read_shallow
from sandgate.workspace.refs import Refs
from sandgate.workspace.state import SyncState

if TYPE_CHECKING:
    from sandgate.workspace.intake import Inbox

# Gemini turns git's system config off, and with it the user's identity and LFS.
INCLUDE_SYSTEM = ("include.path", "/etc/gitconfig")
UNCOMMITTED = "uncommitted files"


class Offer(NamedTuple):
    """What the agent's side says that it has. Well formed, but not yet checked."""

    refs: Refs
    busy: str = ""
    extras: dict[str, str] | None = None
    work: str | None = None
    uses_lfs: bool = False

    @classmethod
    def parse(
        cls, head: str, named: Iterable[tuple[str, str]], stash_log: str, worktrees: Iterable[str]
    ) -> Offer | None:
        """None if there is no usable HEAD."""
        head = head.removeprefix("ref: ").strip("\n")
        if not (refs.is_id(head) or (head.startswith(refs.HEADS) and refs.is_name(head))):
            return None
        found = {name: tip for name, tip in named if refs.is_name(name) and refs.is_id(tip)}
        branches = {name: found.pop(name) for name in list(found) if name.startswith(refs.HEADS)}
        stashes = [row.split(" ")[1] for row in stash_log.split("\n") if " " in row]
        stashes = list(dict.fromkeys([found.pop("refs/stash", ""), *reversed(stashes)]))
        extras = {name: tip for name, tip in found.items() if not name.startswith("refs/sandgate/")}
        for label, tips in (("stash@{%d}", stashes), ("worktree %d", worktrees)):
            extras |= {label % n: tip for n, tip in enumerate(filter(refs.is_id, tips))}
        return cls(Refs(head, branches), extras=extras)


class AgentSide(ABC):
    """Without `runner` no container runs, and nothing on that side can be changed."""

    def __init__(self, ws: Workspace, runner: Runner | None) -> None:
        self.ws = ws
        self.git = ws.git
        self.state = SyncState(ws)
        self.inside = InsideGit(runner) if runner else None

    @abstractmethod
    def create(self, withheld: Collection[str] = ()) -> None:
        """Start afresh from the clone's refs and files, less uncommitted edits to `withheld`."""

    @abstractmethod
    def offer(self) -> Offer: ...

    @abstractmethod
    def fill(self, inbox: Inbox, tips: list[str], known: list[str]) -> None:
        """Put the objects behind `tips` into the inbox."""

    @abstractmethod
    def open_lfs(self, oid: str) -> IO[bytes] | None: ...

    @abstractmethod
    def files(self) -> str:
        """A tree in the clone that holds the working files, committed or not."""

    @abstractmethod
    def dirty(self) -> list[str]:
        """The uncommitted paths."""

    def deliver(self, tips: list[str], lfs_objects: list[Path]) -> None:  # noqa: B027
        """Make stored objects readable inside, where the store itself is not."""

    def follow_files(self, work: str | None, host: Refs, agent: Refs, target: Refs) -> None:  # noqa: B027
        """Carry files between the two trees, where there are two."""

    def private(self) -> list[str]:
        """The user's uncommitted edits in the clone that the agent has not seen."""
        return []

    def known(self) -> list[str]:
        """Objects that the agent has by right."""
        state = self.state
        tips = [*state.agreed.tips.values(), *state.stored.values(), *state.extras.values()]
        return [*tips, state.work, f"{state.work}^{{tree}}"] if state.work else tips

    def store(self, tips: dict[str, str]) -> list[Path]:
        """Append what `tips` need to the store, and return the LFS objects among it."""
        stored = self.state.stored
        if not (new := sorted(set(tips.values()) - set(stored.values()))):
            return []
        wanted = objects.revisions(new, objects.existing(self.git, stored.values()))
        objects.pack_into(self.git, self.git.git_dir / "objects", self.ws.store / "objects", wanted)
        copied = []
        if (folder := lfs.folder_of(self.git.git_dir)).exists():
            oids = lfs.referenced(self.git, wanted)
            copied = lfs.copy_between(oids, [folder], lfs.folder_of(self.ws.store))
        stored.update(tips)
        return copied

    def give(self, tips: dict[str, str]) -> None:
        """Let the running sandbox's git see these objects."""
        assert self.inside
        lfs_objects = self.store(tips)
        if (boundary := read_shallow(self.git.git_dir)) != self.state.shallow:
            self.inside.shell('printf "%s\\n" "$@" >.git/shallow', *boundary)
            self.state.shallow = boundary
        self.deliver(list(tips.values()), lfs_objects)
