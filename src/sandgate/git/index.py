"""Reads and edits git's index without touching files, and guards unsafe paths of the clone.

Git on the host enters a gitlink's folder and obeys the config that it finds there. No setting
prevents that, but the skip-worktree bit does, so guarding a path means setting that bit. The same
bit, with a sparse checkout, keeps the user's git from writing a committed file that is unsafe to
have on disk.
"""

from __future__ import annotations

import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.git import objects
from sandgate.git.commands import Git, GitError, HostGit, as_fields
from sandgate.git.objects import TreeEntry

STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uall")
_UNWRITTEN = "info/sandgate-unwritten"
_LINE_END = "[\r\n]"


def folds_case(git: HostGit) -> bool:
    return (git.git_dir / "head").exists()


def fold(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def clashing(paths: Iterable[str]) -> set[str]:
    """The paths that a case-insensitive disk cannot keep apart."""
    folded = {path: fold(path) for path in paths}
    uses = Counter(folded.values())
    return {path for path, key in folded.items() if uses[key] > 1}


def _mark(git: HostGit, option: str, paths: Iterable[str]) -> None:
    if listed := as_fields(paths):
        git.run("update-index", "-z", option, "--stdin", stdin=listed)


def unwritten(git: HostGit) -> set[str]:
    """The paths that git must never write in this tree."""
    with suppress(FileNotFoundError):
        return set(os.fsdecode((git.git_dir / _UNWRITTEN).read_bytes()).split("\0")[:-1])
    return set()


def guard(git: HostGit, *, with_unwritten: bool = True) -> None:
    """Sets the skip-worktree bit on gitlinks, and on the paths that must stay unwritten.

    On a disk that ignores case it also sets the bit on names that clash, so that a commit made here
    does not give one of those files the other's content.
    """
    rows = b"\0" + git.run("ls-files", "-z", "-s", "-t")
    paths = [os.fsdecode(path) for path in re.findall(rb"\0H 160000 [^\t]*\t([^\0]*)", rows)]
    wanted = unwritten(git) if with_unwritten else set()
    if wanted or folds_case(git):
        every = [os.fsdecode(path) for path in re.findall(rb"\0[HS] [^\t]*\t([^\0]*)", rows)]
        paths += wanted.intersection(every)
        paths += clashing(every) if folds_case(git) else ()
    _mark(git, "--skip-worktree", paths)


def _sparse_patterns(paths: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in paths)
    return "/*\n" + "".join(f"!/{re.sub(_LINE_END, '?', path)}\n" for path in escaped)


def leave_unwritten(git: HostGit, paths: set[str]) -> None:
    """Makes `paths` the set of files that no checkout, reset or stash writes or removes."""
    before = unwritten(git)
    if paths == before:
        return
    draft, listed = git.git_dir / f"{_UNWRITTEN}.new", sorted(paths)
    draft.write_bytes(os.fsencode(_sparse_patterns(listed)))
    draft.replace(git.git_dir / "info/sparse-checkout")
    git.run("config", "sparse.expectFilesOutsideOfPatterns", "true")
    git.run("config", "core.sparseCheckout", "true" if paths else "false")
    with editing(git) as index:
        present = entries(index).keys()
        _mark(index, "--no-skip-worktree", present & (before - paths))
        _mark(index, "--skip-worktree", present & paths)
        # The list is written last, so that after a crash the next call repeats the steps above.
        draft.write_bytes(as_fields(listed))
        draft.replace(git.git_dir / _UNWRITTEN)


class Index(Struct, frozen=True):
    entries: dict[str, TreeEntry]
    unmerged: set[str]
    sparse: set[str]  # The paths that are marked skip-worktree, whose files may be absent.


def read(git: Git) -> Index:
    found = Index({}, set(), set())
    for row in git.fields("ls-files", "-z", "-s", "-t"):
        meta, path = row.split("\t", 1)
        tag, mode, blob, stage = meta.split(" ")
        found.entries[path] = TreeEntry(mode, blob)
        if stage != "0":
            found.unmerged.add(path)
        elif tag == "S":
            found.sparse.add(path)
    return found


def entries(git: Git) -> dict[str, TreeEntry]:
    return read(git).entries


def gitlinks(git: HostGit) -> list[str]:
    rows = b"\0" + git.run("ls-files", "-z", "-s")
    return [os.fsdecode(path) for path in re.findall(rb"\x00160000 [^\t]*\t([^\0]*)", rows)]


def set_entries(git: Git, changed: Mapping[str, TreeEntry | None]) -> None:
    """Sets or removes (for None) these paths in the index, and leaves their files alone."""
    if changed:
        some_id = next((entry.id for entry in changed.values() if entry), None)
        info = objects.index_info(changed, len(some_id or objects.tree_of(git, None)))
        git.run("-c", "core.ignoreCase=false", "update-index", "-z", "--index-info", stdin=info)


def checkout_locks(git_dir: Path, common: Path) -> list[Path]:
    """The lock files that git takes to check out a commit and move the current branch to it."""
    branch = (git_dir / "HEAD").read_text(errors="surrogateescape").removeprefix("ref: ").strip()
    own = [git_dir / f"{name}.lock" for name in ("index", "HEAD", "ORIG_HEAD")]
    return [*own, common / f"{branch}.lock"]


def _file_stamp(file: Path) -> tuple[int, ...]:
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return ()


@contextmanager
def copy(git: HostGit) -> Iterator[HostGit]:
    """Yields a git that works on a temporary copy of the index."""
    live, draft = git.git_dir / "index", git.git_dir / f"index.sandgate-{os.urandom(4).hex()}"
    try:
        if live.exists():
            shutil.copy2(live, draft)
        yield git.using(GIT_INDEX_FILE=str(draft))
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def editing(git: HostGit) -> Iterator[HostGit]:
    """Yields a git for editing a copy of the index, which is guarded and then put in place."""
    live, lock = git.git_dir / "index", git.git_dir / "index.lock"
    stamp = _file_stamp(live)
    in_use = SandgateError(
        "another git is changing the sandbox clone",
        f"try again; if none is running, remove {lock}",
    )
    with copy(git) as draft:
        yield draft
        guard(draft)
        try:
            lock.touch(exist_ok=False)
        except FileExistsError:
            raise in_use from None
        try:
            if _file_stamp(live) != stamp:
                raise in_use
            with suppress(FileNotFoundError):  # An empty index may never have been written.
                os.replace(draft.env["GIT_INDEX_FILE"], live)
        finally:
            lock.unlink()


def _read_tree(git: Git, old: str, new: str) -> None:
    if not git.attempt("read-tree", "-m", "-i", old, new).code:
        return
    # The merge failed. Overwrite what is staged, but only at the paths that the commits differ in.
    try:
        set_entries(git, {change.path: change.new for change in objects.changes(git, old, new)})
    except GitError:
        git.run("read-tree", "--reset", "-i", new)


def follow(git: Git, old: str, new: str) -> None:
    """Updates the index for a move from `old` to `new`, keeping staged changes where possible."""
    if isinstance(git, HostGit):
        with editing(git) as draft:
            _read_tree(draft, old, new)
    else:
        _read_tree(git, old, new)
