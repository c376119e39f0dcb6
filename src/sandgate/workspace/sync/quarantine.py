"""Takes commits from the agent, through a quarantine that can see nothing but the store.

The store holds only the objects that the agent has been given. A plain fetch from the agent's git
dir would obey its alternates, and so could reach other repositories.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.filetree.folder import Folder
from sandgate.base.process import TooMuchOutput
from sandgate.base.units import show_size
from sandgate.git import objects, packs
from sandgate.git.commands import GitError, HostGit, as_lines
from sandgate.workspace import disk_space
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace

MAX_REFS = 10_000
MAX_OBJECTS = 1_000_000
MAX_BYTES = 2 * 1024**3
MAX_FILES = 2_000_000
_MAX_ATTEMPTS = 64
_COPIES = 3  # An object goes into the inbox, the clone and a checkpoint.
_BYTES_PER_ROW = 128  # The room allowed for each row that `git diff-tree` prints.
# Up to this many objects are written to the clone loose, and not as a pack. Housekeeping can delete
# an old sample's objects only if they are loose.
_MAX_LOOSE_OBJECTS = 5000
NOT_HELD = "it is not a commit that the sandbox holds"


class OverLimit(SandgateError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"the sandbox offers more than Sandgate takes at once: over {what}",
            "inside, drop the excess and run `git gc --prune=now`",
        )


def too_large() -> OverLimit:
    return OverLimit(f"{MAX_OBJECTS:,} objects or {show_size(MAX_BYTES)}")


class _TakenPacks(Struct):
    names: list[str] = []


class Inbox:
    """The quarantine's repository, in which the agent's objects are checked.

    It is kept between syncs, so that each object is copied once. It can be deleted at any time.
    """

    def __init__(self, ws: Workspace, last_files: str | None = None) -> None:
        """The limits on a commit's files apply to what differs from the tree `last_files`."""
        self.ws = ws
        self._last_files = last_files
        self.git = HostGit(ws.paths.inbox)
        self._bytes = self._objects = 0
        self.overflowed = False
        self.unsent: dict[str, str] = {}  # Tips that the agent's side could not pack, and why.
        # A failure that is not the fault of the agent's commits, such as a full disk.
        self.failure: SandgateError | None = None
        self._prepare()

    def _prepare(self) -> None:
        if not (self.git.git_dir / "objects/info/alternates").exists():
            self.git.initialise(self.ws.object_format, self.ws.paths.store / "objects")
        packs.write_shallow(
            self.git.shallow_file, packs.read_shallow(clone_git(self.ws).shallow_file)
        )

    def _admit(self, size: int, number: int) -> bool:
        """Count objects against the limits, and return whether they fit.

        Objects that do not fit are skipped, which is an error only if a tip needs them.
        """
        if self._bytes + size > MAX_BYTES or self._objects + number > MAX_OBJECTS:
            self.overflowed = True
            return False
        self._bytes += size
        self._objects += number
        return True

    def add_pack(self, pack: IO[bytes]) -> bool:
        number = packs.count_objects(pack)
        if not number or not self._admit(os.fstat(pack.fileno()).st_size, number):
            return False
        needed = _COPIES * os.fstat(pack.fileno()).st_size
        if not all(disk_space.has_room(on, needed) for on in (self.ws.paths.host, self.ws.clone)):
            cause = f"this machine's disk has no room for {show_size(needed)} more"
            self.failure = SandgateError(cause, "free some space, or delete files in the sandbox")
            return False
        pack.seek(0)
        limit = f"--max-input-size={MAX_BYTES}"
        result = self.git.attempt("index-pack", "--stdin", limit, stdin=pack)
        self._note_machine_failure(GitError("index-pack", result))
        return not result.code

    def _note_machine_failure(self, error: GitError) -> None:
        is_disk_full = error.result.code and disk_space.is_full(self.git.git_dir)
        if error.result.was_killed or is_disk_full:
            self.failure = SandgateError(error.cause, "free some memory or disk, and try again")

    def copy_from(self, git_dir: Folder) -> None:
        """Copy the packs and loose objects of an untrusted git dir.

        Its pack indexes, alternates and commit graphs are never copied, since git would trust them.
        """
        file = self.git.git_dir / "packs.json"
        taken = set((storage.read_unless_damaged(file, _TakenPacks) or _TakenPacks()).names)
        offered = {n for n in git_dir.names("objects/pack") if re.fullmatch(r"[\w-]+\.pack", n)}
        if len(offered) > MAX_REFS:
            raise too_large()
        # The agent has repacked. Empty the inbox, which would otherwise grow without end.
        if taken - offered:
            shutil.rmtree(self.git.git_dir)
            self._prepare()
            taken = set()
        for name in offered - taken:
            if pack := git_dir.open(f"objects/pack/{name}"):
                with pack:
                    if self.add_pack(pack):
                        taken.add(name)
                        storage.write(file, _TakenPacks(sorted(taken)))
        for start in git_dir.names("objects"):
            if re.fullmatch(r"[0-9a-f]{2}", start):
                self._copy_loose(git_dir, start)

    def _copy_loose(self, git_dir: Folder, start: str) -> None:
        folder = self.git.git_dir / "objects" / start
        folder.mkdir(exist_ok=True)
        names = set(git_dir.names(f"objects/{start}")) - set(os.listdir(folder))
        if len(names) > MAX_OBJECTS // 128:
            raise too_large()
        for name in names:
            if re.fullmatch(r"[0-9a-f]+", name) and (
                file := git_dir.open(f"objects/{start}/{name}")
            ):
                with file:
                    self._copy_object(file, folder / name)

    def _copy_object(self, source: IO[bytes], target: Path) -> None:
        """Git trusts a loose object's name, so the name is checked against the content."""
        inflater, digest = zlib.decompressobj(), hashlib.new(self.ws.object_format)
        draft = self.git.git_dir / "incoming"
        try:
            header = zlib.decompressobj().decompress(os.pread(source.fileno(), 4096, 0), 64)
            header = header.partition(b"\0")[0]
            size, stored = int(header.split()[1]), os.fstat(source.fileno()).st_size
            if size < 0 or not self._admit(max(size, stored), 1):
                return
            left = len(header) + 1 + size
            with draft.open("wb") as copy:
                while stored > 0 and left >= 0 and (chunk := source.read(1 << 14)):
                    stored -= copy.write(chunk)
                    left -= len(data := inflater.decompress(chunk))
                    digest.update(data)
        except (zlib.error, ValueError, IndexError):
            return
        if inflater.eof and digest.hexdigest() == target.parent.name + target.name:
            draft.replace(target)

    def _accept(self, tips: list[str], known: list[str]) -> None:
        wanted = objects.revisions(tips, known)
        # This fails if any object is missing from the inbox and the store. So the agent cannot get
        # an object that only the host has by naming its id.
        found = self.git.lines(
            "rev-list", "--objects", "--no-object-names", "--stdin", stdin=wanted
        )
        if len(found) > MAX_OBJECTS:
            raise too_large()
        sizes = self.git.lines("cat-file", "--batch-check=%(objectsize)", stdin=as_lines(found))
        if sum(map(int, sizes)) > MAX_BYTES:
            raise too_large()
        start = self._last_files if self._last_files in known else objects.tree_of(self.git, None)
        for tip in tips[:_MAX_ATTEMPTS]:
            self._check_checkout(str(start), tip)
        packs.copy_checked(self.git, clone_git(self.ws), wanted, few=_MAX_LOOSE_OBJECTS)

    def _check_checkout(self, start: str, tip: str) -> None:
        """Refuse `tip` if checking it out over `start` would write too many files or bytes.

        A few trees that refer to each other many times can stand for billions of files.
        """
        too_many = OverLimit(f"{MAX_FILES:,} files in one commit")
        options = ("-r", "-t", "--no-abbrev", "--no-renames", "--diff-filter=d")
        try:
            rows = self.git.run("diff-tree", *options, start, tip, limit=_BYTES_PER_ROW * MAX_FILES)
        except TooMuchOutput:
            raise too_many from None
        if rows.count(b"\n") > MAX_FILES:
            raise too_many
        blobs = Counter(re.findall(r"^:\d+ 1[02]\d+ \w+ (\w+) ", os.fsdecode(rows), re.MULTILINE))
        sizes = objects.measure(self.git, blobs)
        if sum(size * blobs[blob] for blob, (_, size) in sizes.items()) > MAX_BYTES:
            raise too_large()

    def take(
        self,
        tips: Iterable[str],
        known: Iterable[str],
        fill: Callable[[list[str], list[str]], None],
    ) -> dict[str, str]:
        """Bring commits into the clone, and return why each refused one was refused.

        `known` are objects that the agent has been given, or that were accepted from it. `fill` is
        called with the wanted tips and the objects already here, and puts the agent's objects into
        the inbox.
        """
        held = objects.existing(clone_git(self.ws), known)
        if not (wanted := [tip for tip in dict.fromkeys(tips) if tip not in held]):
            return {}
        try:
            fill(wanted, objects.existing(self.git, held))
        except OverLimit as error:
            return dict.fromkeys(wanted, error.cause)
        found = objects.measure(self.git, [*wanted, *held])
        base = [name for name in held if name in found]
        lacking = too_large().cause if self.overflowed else ""
        lacking = self.failure.cause if self.failure else lacking
        refused = {
            tip: lacking or self.unsent.get(tip, NOT_HELD)
            for tip in wanted
            if found.get(tip, ("",))[0] != "commit"
        }
        # Halve a failing group, so that one bad branch does not block the others.
        groups, attempts = [[tip for tip in wanted if tip not in refused]], 0
        while groups and (group := groups.pop()):
            try:
                self._accept(group, base)
                base += group
            except (GitError, OverLimit, TooMuchOutput) as error:
                attempts += 1
                if isinstance(error, GitError):
                    self._note_machine_failure(error)
                if len(group) == 1 or attempts > _MAX_ATTEMPTS:
                    refused.update(dict.fromkeys(group, lacking or error.cause))
                else:
                    groups += [group[len(group) // 2 :], group[: len(group) // 2]]
        return refused
