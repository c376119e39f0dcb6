"""The shared form: one tree of files, with the agent's git dir mounted over the host's."""

from __future__ import annotations

import itertools
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from sandgate.errors import SandgateError
from sandgate.workspace import index, lfs, moves, refs
from sandgate.workspace.git import HostGit
from sandgate.workspace.original import read_shallow, write_shallow
from sandgate.workspace.side import INCLUDE_SYSTEM, AgentSide, Offer
from sandgate.workspace.untrusted import Folder, remove_tree

if TYPE_CHECKING:
    from sandgate.workspace.intake import Inbox

STORE_INSIDE = "/sandgate/store"
_MAX_ENTRIES = 30_000


class Damaged(SandgateError):
    pass


def ref_stamps(git_dir: Path) -> list[tuple[object, ...]]:
    """Changes whenever a branch or HEAD may have moved, or an operation began or ended."""
    folder = Folder(git_dir)
    stamps: list[tuple[object, ...]] = [(refs.under_way(folder.names()),)]
    top = [(name, git_dir / name) for name in ("HEAD", "packed-refs")]
    found = [(name, path.lstat()) for name, path in top if os.path.lexists(path)]
    for path, status in itertools.islice(itertools.chain(found, folder.walk("refs")), _MAX_ENTRIES):
        stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps


def read_offer(git_dir: Folder) -> Offer | None:
    """Read a git dir's refs as plain data."""
    from sandgate.workspace.intake import MAX_REFS, OverLimit

    def named() -> Iterator[tuple[str, str]]:
        # Loose refs first: `pack-refs` writes the packed file before it deletes them.
        entries = list(itertools.islice(git_dir.walk("refs"), _MAX_ENTRIES))
        loose = [(p, git_dir.read(p, 100).strip()) for p, s in entries if stat.S_ISREG(s.st_mode)]
        packed = git_dir.read("packed-refs", most := 64 * 1024**2)
        if len(entries) == _MAX_ENTRIES or len(packed) == most:
            raise OverLimit(f"{MAX_REFS:,} refs")
        for row in packed.split("\n"):
            tip, _, name = row.partition(" ")
            yield name, tip
        yield from loose

    trees = git_dir.names("worktrees")[:_MAX_ENTRIES]
    heads = [git_dir.read(f"worktrees/{name}/HEAD").strip() for name in trees]
    stashes = git_dir.read("logs/refs/stash", 16 * 1024**2)
    offer = Offer.parse(git_dir.read("HEAD"), named(), stashes, heads)
    entries = git_dir.names()
    return offer and offer._replace(busy=refs.under_way(entries), uses_lfs="lfs" in entries)


def status_paths(git: HostGit) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uall")
    return [row[3:] for row in git.fields("status", *options)]


class Shared(AgentSide):
    @property
    def folder(self) -> Folder:
        return Folder(self.ws.agent_git)

    def create(self, withheld: Collection[str] = ()) -> None:
        host, one_way = moves.read(self.git)
        self.store(host.tips | one_way)
        # Built where no container can see it. Once it is moved, the host never writes it again.
        draft = self.ws.host / "agent.git.new"
        remove_tree(draft)
        git = HostGit(draft).initialise(self.ws.object_format, self.ws.store / "objects")
        self.state.shallow = read_shallow(self.git.git_dir)
        write_shallow(draft, self.state.shallow)
        listed = sorted((host.branches | one_way).items())
        packed = "".join(f"{tip} {name}\n" for name, tip in listed)
        (draft / "packed-refs").write_text(packed, errors="surrogateescape")
        moves.point_head(git, host)
        git.run("config", "core.bare", "false")
        git.run("config", *INCLUDE_SYSTEM)
        # A container sees other inode numbers and owners than the host, under most engines.
        git.run("config", "core.checkStat", "minimal")
        (draft / "objects/info/alternates").write_text(f"{STORE_INSIDE}/objects\n")
        (draft / "hooks").mkdir()
        if (self.git.git_dir / "index").exists():
            shutil.copy2(self.git.git_dir / "index", draft / "index")
        remove_tree(self.ws.agent_git)
        self.ws.agent_git.parent.mkdir(exist_ok=True)
        draft.rename(self.ws.agent_git)
        self.state.agreed, self.state.given = host, one_way
        self.state.save()

    def offer(self) -> Offer:
        if offer := read_offer(self.folder):
            return offer
        raise Damaged(
            "the agent's git dir is damaged: it has no usable HEAD",
            f"`sandgate recreate{self.ws.flag}` rebuilds it from the sandbox clone",
        )

    def fill(self, inbox: Inbox, tips: list[str], known: list[str]) -> None:
        inbox.copy_from(self.folder)

    def open_lfs(self, oid: str) -> IO[bytes] | None:
        return self.folder.open(f"lfs/objects/{lfs.place(oid)}")

    def files(self) -> str:
        with index.copy(self.git) as scratch:
            index.guard(scratch)
            scratch.attempt("add", "-A", "--ignore-errors")
            return scratch.text("write-tree")

    def dirty(self) -> list[str]:
        return status_paths(self.git)
