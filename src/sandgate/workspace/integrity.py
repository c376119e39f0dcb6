"""Checks that the clone's `.git` is still the host's own, before any git runs there.

When a git dir passes, Sandgate stores a seal: the inodes of the folder and of its config, and the
config's change time and size. The usual check is then a few `stat` calls. If only the config has
changed, that is checked again. If the folder is not the sealed one, an agent may have written it,
so everything in it must be known to be harmless.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.filetree import desktop_files
from sandgate.base.filetree.folder import Folder
from sandgate.base.text import list_briefly, printable
from sandgate.git import index, refs
from sandgate.git.commands import GitError, HostGit
from sandgate.workspace import clone_config
from sandgate.workspace.model import CANARY, Workspace

# Identifies this process in a `RestoreJournal`. While a clone is being restored, only the process
# that restores it may use it.
THIS_PROCESS = os.urandom(8).hex()
# Each of these sends git to another folder, or changes what a commit seems to hold.
_REDIRECTS = ("commondir", "config.worktree", "objects/info/alternates", "info/grafts", "modules")
_TO_DO_LISTS = ("rebase-merge/git-rebase-todo", "sequencer/todo")
_MAX_READ = 1024**2


class _Seal(Struct):
    folder: int  # The inode of `.git`.
    config: list[int]  # The inode, change time and size of `.git/config`.


class RestoreJournal(Struct):
    place: str  # The folder in `Workspace.tampered_git_dirs` that receives the old git dir.
    has_files: bool
    taken_out: bool = False
    by: str = ""  # The `THIS_PROCESS` of the process that is restoring the clone.


class Tampered(SandgateError):
    def __init__(self, ws: Workspace, signs: list[str]) -> None:
        super().__init__(
            f"the sandbox clone at {ws.clone} may have been tampered with: {list_briefly(signs, 3)}."
            " Do not open it, or run git in it, and close any window that has it open",
            f"`sandgate recreate{ws.flag}` moves the work into a clean clone. If that change to"
            " its .git was your own, you can undo it in a text editor instead",
        )


class CloneGone(SandgateError):
    def __init__(self, ws: Workspace) -> None:
        super().__init__(
            f"the sandbox clone at {ws.clone} is gone",
            f"put it back, or run `sandgate recreate{ws.flag}` to make it again with the"
            " agent's work",
        )


def _current_seal(ws: Workspace) -> _Seal:
    config = os.lstat(ws.git_dir / "config")
    return _Seal(os.lstat(ws.git_dir).st_ino, [config.st_ino, config.st_ctime_ns, config.st_size])


def seal(ws: Workspace) -> None:
    storage.write(ws.paths.seal, _current_seal(ws))


def renamed_git_dirs(ws: Workspace) -> list[Path]:
    """Folders in the clone that are the host's git dir under another name.

    They are a sign that something renamed `.git` in order to put its own in that place.
    """
    folders = (path for path in ws.clone.iterdir() if not path.is_symlink())
    return [path for path in folders if path != ws.git_dir and os.path.lexists(path / CANARY)]


def _layout_faults(ws: Workspace) -> Iterator[str]:
    """The ways in which `.git` is incomplete, or leads elsewhere.

    Git skips an incomplete `.git`, and may then take the agent's files for a git dir.
    """
    if ws.git_dir.is_symlink() or not ws.git_dir.is_dir():
        yield "its .git is missing, or is not a folder"
        return
    with os.scandir(ws.git_dir) as listed:
        entries = {entry.name: entry for entry in listed}
    yield from (f".git/{name} is a link" for name, entry in entries.items() if entry.is_symlink())
    for name, is_folder in (("config", False), ("objects", True), ("refs", True)):
        if (
            name not in entries
            or not (entries[name].is_dir if is_folder else entries[name].is_file)()
        ):
            yield f".git/{name} is missing"
    head = Folder(ws.git_dir).read("HEAD").strip("\n")
    if not (refs.is_id(head) or head.startswith("ref: refs/")):
        yield ".git/HEAD is not valid"
    yield from (f"it has .git/{name}" for name in _REDIRECTS if os.path.lexists(ws.git_dir / name))


def _planted_traps(ws: Workspace) -> Iterator[str]:
    """Signs of traps that someone who could write to the git dir might have left in it."""
    yield from (f"its first .git is now at {path.name}" for path in renamed_git_dirs(ws))
    folder = Folder(ws.git_dir)
    for path, status in folder.walk(""):
        if stat.S_ISDIR(status.st_mode):
            continue
        # A hard link would let a file of the tree change a file in `.git`. Objects are exempt:
        # their ids vouch for them, and Sandgate itself hard-links them into the store.
        shared_with_tree = status.st_nlink > 1 and not path.startswith(("/objects/", "/lfs/"))
        if shared_with_tree or not stat.S_ISREG(status.st_mode):
            yield f".git{path} is a link"
    for name in _TO_DO_LISTS:
        if re.search(r"^\s*(exec|x)\s", folder.read(name, _MAX_READ), re.MULTILINE):
            yield f".git/{name} runs a command"
    if "/" in folder.read("rebase-merge/strategy"):
        yield ".git/rebase-merge/strategy names a program"
    if folder.read("info/attributes") != clone_config.ATTRIBUTES:
        yield ".git/info/attributes has changed"
    for name in folder.names("worktrees"):
        if folder.read(f"worktrees/{name}/commondir").strip() != "../..":
            yield f".git/worktrees/{name} leads elsewhere"


def _audit(ws: Workspace, *, same_folder: bool) -> list[str]:
    text = Folder(ws.git_dir).read("config", _MAX_READ)
    if len(os.fsencode(text)) == _MAX_READ:
        return [".git/config is too long"]
    signs = clone_config.objections(ws, text, strict=not same_folder)
    if not same_folder:
        signs += _planted_traps(ws)
    if not same_folder and not signs:
        try:
            index.guard(HostGit(ws.git_dir, ws.clone))
        except GitError as error:
            signs.append(error.cause)
    return signs


def has_files(ws: Workspace) -> bool:
    names = (path.name for path in ws.clone.glob("*"))
    return any(name != ".git" and not desktop_files.includes(name) for name in names)


def check(ws: Workspace) -> None:
    has_git_dir = os.path.lexists(ws.git_dir)
    half_restored = storage.read(ws.paths.restore_journal, RestoreJournal)
    if half_restored and half_restored.by != THIS_PROCESS:
        raise CloneGone(ws)
    if not has_git_dir and not has_files(ws):
        raise CloneGone(ws)
    try:
        signs = list(_layout_faults(ws))
        if not signs:
            sealed, now = storage.read_unless_damaged(ws.paths.seal, _Seal), _current_seal(ws)
            if sealed == now:
                return
            signs = _audit(ws, same_folder=sealed is not None and sealed.folder == now.folder)
    except PermissionError as error:
        signs = [f"{error.filename} cannot be read"]
    if signs:
        raise Tampered(ws, [printable(sign[:200]) for sign in signs])
    storage.write(ws.paths.seal, now)


def clone_git(ws: Workspace) -> HostGit:
    """The way to run git in the clone. It is handed out only after a check of the git dir."""
    check(ws)
    return HostGit(ws.git_dir, ws.clone)
