"""Lets any user of an inner container write its bind mounts, and keeps those files the agent's.

In the engine's user namespace, the agent's user is root. A container's other users have different
ids, so without this they could not write the agent's files, nor the agent theirs.
"""

import json
import os
import stat
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SHARED = ("/workspace", "/home/agent", "/tmp", "/var/tmp")
LOANS = Path("/run/loans")  # A file for each running container, listing the paths lent to it.
_PUBLIC = ("-perm", "-o=r")


def _find(path: Path, *expression: str) -> None:
    subprocess.run(["find", path, "-xdev", *expression], check=False)


def _has_acl_entry(path: Path, user: int) -> bool:
    listed = subprocess.run(["getfacl", "-n", path], capture_output=True, text=True, check=False)
    return f"\nuser:{user}:" in listed.stdout


def _is_private(path: Path) -> bool:
    return not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)


def _grant(path: Path, user: int) -> None:
    """Gives `user` access to the agent's files below `path`, through access control lists.

    Files that are made there later inherit the entry, so this is needed only once.
    """
    which = _PUBLIC if path.stat().st_mode & stat.S_IROTH else ()
    for kind, entries in (("f", f"u:{user}:rwX"), ("d", f"u:{user}:rwx,d:u:{user}:rwx")):
        _find(
            path, "-uid", "0", "-type", kind, *which, "-exec", "setfacl", "-m", entries, "{}", "+"
        )


def _give_data_folders(path: Path, user: int, group: int) -> None:
    """Makes `user` the owner of folders that look like a database's data folder.

    A database insists on owning that folder. It is empty before the first start, and private to its
    owner afterwards.
    """
    inside = [child for child in path.iterdir() if child.is_dir() and not child.is_symlink()]
    if not any(path.iterdir()):
        os.chown(path, user, group)
    for folder in (path, *(child for child in inside if not child.stat().st_uid)):
        if _is_private(folder) and _has_acl_entry(folder, user):
            subprocess.run(["chown", "-RhP", f"{user}:{group}", folder], check=False)


def lend(container: str, sources: Iterable[Path], user: int, group: int) -> None:
    paths = [path for path in map(Path.resolve, sources) if any(map(path.is_relative_to, SHARED))]
    LOANS.mkdir(exist_ok=True)
    (LOANS / container).write_text(json.dumps([str(path) for path in paths]))
    for path in paths:
        for each in {0, user}:  # Root too, in case the container changes their owner.
            if not _has_acl_entry(path, each):
                _grant(path, each)
        if user and path.is_dir():
            with suppress(OSError):
                _give_data_folders(path, user, group)


def _lent(file: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        return [Path(path) for path in json.loads(file.read_bytes())]
    return []


def take_back(container: str) -> None:
    """Makes the agent the owner of all files in the paths that were lent to the container.

    A path at or below one of them is skipped if another running container still has it mounted.
    """
    paths = _lent(LOANS / container)
    (LOANS / container).unlink(missing_ok=True)
    in_use = [path for file in LOANS.glob("*") for path in _lent(file)]
    for path in paths:
        below = [other for other in in_use if other.is_relative_to(path) and other.exists()]
        spared = [word for other in below for word in ("-samefile", str(other), "-prune", "-o")]
        foreign = ("(", "!", "-uid", "0", "-o", "!", "-gid", "0", ")")
        _find(path, *spared, *foreign, "-exec", "chown", "-h", "0:0", "{}", "+")
