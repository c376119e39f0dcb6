"""Finds and copies Git LFS objects, which git does not transfer with the commits that use them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from sandgate.git import objects
from sandgate.git.commands import HostGit

MAX_BYTES = 20 * 1024**3
_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")


def folder_of(git_dir: Path) -> Path:
    return git_dir / "lfs" / "objects"


def place(oid: str) -> str:
    return f"{oid[:2]}/{oid[2:4]}/{oid}"


def pointers(git: HostGit, ids: Iterable[str]) -> set[str]:
    """The LFS objects that any of these git objects point to."""
    sized = objects.measure(git, ids).items()
    small = [name for name, (kind, size) in sized if kind == "blob" and 100 < size < 1024]
    matches = (_POINTER.match(content) for _, content in objects.contents(git, small))
    return {match[1].decode() for match in matches if match}


def referenced(git: HostGit, wanted: bytes) -> set[str]:
    options = ("--objects", "--no-object-names", "--ignore-missing", "--stdin")
    return pointers(git, git.lines("rev-list", *options, stdin=wanted))


def keep(source: IO[bytes], oid: str, folder: Path) -> bool:
    """Stores `source` in `folder`. Returns False if it is too big, or its hash is not `oid`."""
    target = folder / place(oid)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, digest = folder.parent / f"incoming-{os.getpid()}", hashlib.sha256()
    try:
        with source, draft.open("wb") as copy:
            if os.fstat(source.fileno()).st_size > MAX_BYTES:
                return False
            while copy.tell() <= MAX_BYTES and (chunk := source.read(1 << 20)):
                digest.update(chunk)
                copy.write(chunk)
        if digest.hexdigest() != oid:
            return False
        draft.replace(target)
        return True
    finally:
        draft.unlink(missing_ok=True)


def copy_between(oids: Iterable[str], sources: Iterable[Path], target: Path) -> list[Path]:
    """Copies LFS objects between folders on the host. Returns those files that `target` has."""
    present = []
    for oid in oids:
        found = (path for folder in sources if (path := folder / place(oid)).is_file())
        if (target / place(oid)).exists() or any(keep(p.open("rb"), oid, target) for p in found):
            present.append(target / place(oid))
    return present
