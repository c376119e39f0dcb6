"""Prints a line when the agent's refs or files may have changed, so that the host need not poll.

The arguments are ignored paths that must be watched too. Each line on stdin is a question from the
host: a word, followed, if the host wants a checkpoint, by the id of the sample that it already has.
The program first reports every earlier change. It then answers with the same word, and with the
checkpoint if one was asked for.

The program only makes a sync or a checkpoint come sooner, so no work depends on it. If it ends, the
host goes back to polling.
"""

import ctypes
import json
import os
import select
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import sampling

# The inotify events to watch: modified, attributes changed, closed after writing, moved from, moved
# to, created and deleted.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_PLAIN_FOLDER = 0x1000000 | 0x2000000  # IN_ONLYDIR and IN_DONT_FOLLOW: watch only real folders.
_ARRIVED, _OVERFLOW, _UNWATCHED, _IS_FOLDER = 0x80 | 0x100, 0x4000, 0x8000, 0x40000000
_MIN_WATCHES = 8000
_MAX_CHANGED_PATHS = 5000
_SETTLE_SECONDS = 0.02
_NOT_REFS = {f"./.git/{name}" for name in ("index", "COMMIT_EDITMSG", "FETCH_HEAD", "objects")}

libc = ctypes.CDLL(None, use_errno=True)
inotify = libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
folders: dict[int, str] = {}
ignored: set[str] = set()
# When each path last changed. If a change may have been missed, the root's .gitignore is recorded
# as changed, which makes the next checkpoint look at every file.
changed_at: dict[str, float] = {}
shown = [f"./{path}/" for path in sys.argv[1:]]


def allowance() -> int:
    """How many folders to watch at most.

    Only part of the kernel's limit is used, since the user's own programs share that limit.
    """
    with suppress(OSError, ValueError):
        limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
        return max(_MIN_WATCHES, limit // 4)
    return _MIN_WATCHES


most_folders = allowance()


def is_shown(folder: str) -> bool:
    return any(f"{folder}/".startswith(path) or path.startswith(f"{folder}/") for path in shown)


def not_ignored(paths: list[str]) -> list[str]:
    """The paths that are not ignored.

    The others are added to the set `ignored`. Only the rules in .gitignore files count, as they do
    for a sample.
    """
    if not paths:
        return []
    argv = ["git", "-c", f"core.excludesFile={os.devnull}", "check-ignore", "-vz", "--stdin"]
    # The agent's own git dir knows which ignored folders hold tracked files.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    asked = subprocess.run(argv, input=os.fsencode("\0".join(paths)), capture_output=True, env=env)
    fields = os.fsdecode(asked.stdout).split("\0")
    ignored.difference_update(paths)
    for source, pattern, path in zip(fields[::4], fields[2::4], fields[3::4], strict=False):
        if source.endswith(".gitignore") and not pattern.startswith("!") and not is_shown(path):
            ignored.add(path)
    return [path for path in paths if path not in ignored]


def watch(folder: str) -> list[str]:
    """Starts watching a folder, and returns its subfolders."""
    number = libc.inotify_add_watch(inotify, os.fsencode(folder), _CHANGES | _PLAIN_FOLDER)
    if len(folders) > most_folders or (number < 0 and ctypes.get_errno() == 28):
        sys.exit("there are too many folders to watch")
    folders[number] = folder
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []


def watch_all(level: list[str]) -> None:
    while level:
        of_refs = [
            path for path in level if path == "./.git" or f"{path}/".startswith("./.git/refs/")
        ]
        of_tree = not_ignored([path for path in level if "/.git/" not in f"{path}/"])
        level = [inner for path in (*of_refs, *of_tree) for inner in watch(path)]


def events() -> Iterator[tuple[int, str]]:
    data, at = b"", 0
    with suppress(BlockingIOError):
        data = os.read(inotify, 1 << 22)
    while at < len(data):
        number, mask, _, size = struct.unpack_from("iIII", data, at)
        name = os.fsdecode(data[at + 16 : at + 16 + size].rstrip(b"\0"))
        at += 16 + size
        if mask & _UNWATCHED:
            folders.pop(number, None)
        else:
            yield mask, f"{folders.get(number, '.')}/{name}"


def remember(paths: list[str], *, is_complete: bool) -> None:
    if not is_complete or len(changed_at) + len(paths) > _MAX_CHANGED_PATHS:
        changed_at.clear()
        paths = ["./.gitignore"]
    changed_at.update(dict.fromkeys((path[2:] for path in paths), time.monotonic()))


def tell_of_changes() -> None:
    seen = list(events())
    if any(mask & _OVERFLOW or path.endswith("/.gitignore") for mask, path in seen):
        watch_all(watch("."))
    watch_all([path for mask, path in seen if mask & _IS_FOLDER and mask & _ARRIVED])
    of_git = [path for _, path in seen if path.startswith("./.git/")]
    has_new_index = "./.git/index" in of_git
    if has_new_index:  # An ignored folder may now have a tracked file.
        watch_all(list(ignored))
    of_tree = [path for _, path in seen if not path.startswith("./.git/") and path != "./"]
    remember(of_tree, is_complete=not any(mask & _OVERFLOW for mask, _ in seen))
    has_new_refs = any(path not in _NOT_REFS and not path.endswith(".lock") for path in of_git)
    if has_new_refs or has_new_index or len(of_git) < len(seen):
        print("changed", flush=True)


def answer(question: str) -> None:
    word, _, known = question.partition(" ")
    frozen: sampling.Json = {}
    if known:
        with suppress(sampling.Failed, OSError):
            frozen = sampling.freeze(known, changed_at)
    print(word, json.dumps(frozen), flush=True)


def main() -> None:
    # Rename the process, so that an agent's `pkill python` does not end it.
    with suppress(OSError):
        Path("/proc/self/comm").write_text("sandgate-watch")
    if inotify < 0:
        sys.exit("this kernel gives no events")
    root = os.getcwd()
    watch_all(watch("."))
    remember([], is_complete=False)
    print("changed", flush=True)
    while True:
        readable, _, _ = select.select([inotify, 0], [], [])
        question = b""
        if 0 in readable:
            question = os.read(0, 4096) or sys.exit()
        else:
            time.sleep(_SETTLE_SECONDS)
        if os.getcwd() != root:
            sys.exit("the workspace has been moved")
        tell_of_changes()
        for line in question.decode().splitlines():
            answer(line)


main()
