"""Adds a tree of working files to git's index, and finds what git would silently leave out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from sandgate.base.filetree import desktop_files

_FATAL = 128
_ATTEMPTS = 3
_GITS_NAMES = {name.casefold(): name for name in (".git", "HEAD", "commondir", "objects", "refs")}
_CLOSED_FOLDER = re.compile(r"could not open directory '(.*?)': Permission denied", re.DOTALL)


class GitResult(Protocol):
    """How a git command ended: its exit code, output and errors."""

    @property
    def code(self) -> int: ...
    @property
    def out(self) -> bytes: ...
    @property
    def err(self) -> bytes: ...


class Attempt(Protocol):
    """Runs git at the tree's root."""

    def __call__(self, *args: str, stdin: bytes = b"") -> GitResult: ...


class AddResult(NamedTuple):
    missed: list[str]  # Paths whose current content did not get into the index.
    plain: bool  # Whether git had no error or warning, such as one about a nested repository.


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def closed_folders(errors: bytes) -> list[str]:
    """The folders that git could not list, from its stderr.

    Git only warns of such a folder, and then reports success.
    """
    return _CLOSED_FOLDER.findall(os.fsdecode(errors))


def unreadable(root: str, paths: Iterable[str]) -> list[str]:
    found = []
    for path in paths:
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            os.close(os.open(os.path.join(root, path), flags))
        except PermissionError:
            found.append(path)
        except OSError:  # The file was deleted, or is a link.
            continue
    return found


def clear_skip_marks(git: Attempt, root: str) -> None:
    """Clears the assume-unchanged and skip-worktree marks, which make git overlook a change."""
    assumed, skipped = [], []
    for row in fields(git("ls-files", "-z", "-v").out):
        mark, path = row[0], row[2:]
        if mark.islower():
            assumed.append(path)
        # A sparse checkout leaves files out, and those have not been deleted.
        if mark in "Ss" and os.path.lexists(os.path.join(root, path)):
            skipped.append(path)
    for option, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if paths:
            git("update-index", option, "-z", "--stdin", stdin=os.fsencode("\0".join(paths) + "\0"))


def add_all(git: Attempt) -> AddResult:
    """Put every file that is not ignored into the index, and find out which ones did not go in."""
    for _ in range(_ATTEMPTS):  # Git gives up if a file vanishes while it looks.
        done = git("add", "-A", "--ignore-errors")
        if done.code != _FATAL:
            break
    if not done.code and not done.err:
        return AddResult([], plain=True)
    missed = closed_folders(done.err)
    if done.code or b"Permission denied" in done.err:
        missed += fields(git("ls-files", "-z", "--modified", "--others", "--exclude-standard").out)
        missed = missed or [os.fsdecode(done.err).strip().split("\n")[-1]]
    return AddResult(sorted({path.rstrip("/") for path in missed}), plain=False)


def _git_would_find(folder: str, entries: Iterable[str]) -> set[str]:
    """Which of git's special names, such as `.git` and `HEAD`, exist in this folder.

    An entry like `.GIT` counts only on a file system that ignores case, so the file system is
    asked.
    """
    alike = {_GITS_NAMES[name] for name in map(str.casefold, entries) if name in _GITS_NAMES}
    return {name for name in alike if os.path.lexists(f"{folder}/{name}")}


def repositories(root: str, *, bare: bool = False, everywhere: bool = False) -> list[str]:
    """The folders below `root` that hold a `.git`, and with `bare` those that are a git dir.

    Dependency folders take long to search and hold no work, so they are searched only on request.
    """
    found, waiting = [], [root]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(folder) as listed:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listed}
        except OSError:
            continue
        names = _git_would_find(folder, entries)
        is_git_dir = "HEAD" in names and ("commondir" in names or {"objects", "refs"} <= names)
        if folder != root and (".git" in names or (bare and is_git_dir)):
            found.append(os.path.relpath(folder, root))
        if folder != root and "pyvenv.cfg" in entries and not everywhere:
            continue
        passed_over = (".git",) if everywhere else (".git", "node_modules")
        for name, is_folder in entries.items():
            if is_folder and name not in passed_over:
                waiting.append(f"{folder}/{name}")
    return sorted(found)


def occupied(root: str, folders: Iterable[str]) -> list[str]:
    """Which of `folders` are not empty, or cannot be read.

    This is for the folders of submodules, which git never looks into.
    """
    found = []
    for folder in folders:
        try:
            with os.scandir(os.path.join(root, folder)) as entries:
                if any(e.is_dir() or not desktop_files.includes(e.name) for e in entries):
                    found.append(folder)
        except PermissionError:
            found.append(folder)
        except OSError:
            continue
    return found
