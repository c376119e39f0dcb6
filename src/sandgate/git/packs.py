"""Copies objects between repositories as packs, merges small packs, and edits `shallow` files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from sandgate.base import process
from sandgate.git.commands import HostGit, as_lines, quote_path

UNPACK_LIMIT = 100  # A pack with fewer objects than this is unpacked into loose objects.
MOST_PACKS = 12
_DO_NOT_MERGE_SUFFIXES = (".keep", ".promisor", ".mtimes")


def count_objects(pack: IO[bytes]) -> int:
    return int.from_bytes(os.pread(pack.fileno(), 4, 8))


def import_command(pack: IO[bytes], few: int = UNPACK_LIMIT) -> tuple[str, str]:
    """Rewinds the pack, and returns the git command that should read it."""
    pack.seek(0)
    return ("unpack-objects", "-q") if count_objects(pack) < few else ("index-pack", "--stdin")


def pack_into(source: HostGit, source_objects: Path, objects: Path, wanted: bytes) -> None:
    """Copy trusted objects as one pack. No temporary file lands in the source."""
    redirected = source.using(
        GIT_OBJECT_DIRECTORY=str(objects),
        GIT_ALTERNATE_OBJECT_DIRECTORIES=quote_path(source_objects),
    )
    options = ("-q", "--revs", "--delta-base-offset", "--non-empty")
    redirected.run("pack-objects", *options, os.path.join(objects, "pack/pack"), stdin=wanted)


def copy_checked(
    source: HostGit, target: HostGit, wanted: bytes, *, few: int = UNPACK_LIMIT
) -> None:
    """Copy objects that the agent made, with all of git's checks."""
    with process.scratch_file() as pack:
        options = ("-q", "--revs", "--stdout", "--delta-base-offset")
        source.run("pack-objects", *options, stdin=wanted, stdout=pack)
        target.run(*import_command(pack, few), "--strict", stdin=pack)


def listed(objects: Path) -> list[Path]:
    """The packs in an object folder that have both their data and index, smallest first."""
    packs = [index.with_suffix(".pack") for index in objects.glob("pack/pack-*.idx")]
    return sorted(filter(Path.exists, packs), key=lambda pack: pack.stat().st_size)


def merge_small(git: HostGit, objects: Path) -> None:
    """If there are many packs, joins the small ones into one. No object is dropped.

    `git repack` is not used, because it would also pack loose objects, and because it refuses an
    object folder that is not in a repository.
    """
    packs = [
        pack
        for pack in listed(objects)
        if not any(pack.with_suffix(mark).exists() for mark in _DO_NOT_MERGE_SUFFIXES)
    ]
    if len(packs) <= MOST_PACKS or (objects / "pack/multi-pack-index").exists():
        return
    small: list[Path] = []
    size = 0
    for pack in packs:
        if len(packs) - len(small) <= MOST_PACKS // 2 and pack.stat().st_size > 2 * size:
            break
        small.append(pack)
        size += pack.stat().st_size
    made = git.using(GIT_OBJECT_DIRECTORY=str(objects)).text(
        *("pack-objects", "-q", "--stdin-packs", "--delta-base-offset", f"{objects}/pack/pack"),
        stdin=as_lines(pack.name for pack in small),
    )
    remove(pack for pack in small if pack.stem.removeprefix("pack-") not in made.split())


def remove(packs: Iterable[Path]) -> None:
    for pack in packs:
        for suffix in (".idx", ".pack", ".rev", ".bitmap"):
            pack.with_suffix(suffix).unlink(missing_ok=True)


def read_shallow(file: Path) -> list[str]:
    """The commits whose parents a shallow repository lacks."""
    return file.read_text().split() if file.exists() else []


def write_shallow(file: Path, boundary: list[str]) -> None:
    if boundary != read_shallow(file):
        draft = file.with_suffix(".new")
        draft.write_text("".join(f"{commit}\n" for commit in boundary))
        draft.replace(file)
