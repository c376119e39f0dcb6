"""Copies files into and out of a sandbox, as a tar stream.

The host never follows a link that the agent made.
"""

from __future__ import annotations

import os
import posixpath
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import Struct

from sandgate.base import process
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.git.commands import Runner
from sandgate.workspace import plain_copies

# Fails if any part of the path "$1" is a link. The exception is a link from the sandbox's home to
# the same path in the agent's volume, since Sandgate itself makes those links.
_NO_LINKS = """
real=$(realpath -m -- "$1") written=$(realpath -ms -- "$1")
[ "$real" = "$written" ] || [ "$real" = "/agent${written#/home/agent}" ] ||
  { echo "$1 leads through a link" >&2; exit 1; }
"""


class Copied(Struct):
    destination: str
    files: list[str]
    skipped: list[str]
    # The entries of `files` that were renamed, since their own names are unsafe to open.
    inert: list[str] = []


# For each error text that a program in the sandbox may print: the cause and the hint to show.
_FAILURES = {
    "No such file or directory": ("does not exist", "a path there is relative to the workspace"),
    "Not a directory": ("has a file where a folder should be", "name another place"),
    "File exists": ("has a file or folder of the other kind in the way", "name another place"),
    "Read-only file system": ("is read-only", "copy to the workspace, the home or /tmp"),
    "Permission denied": ("has a file that is closed", "open it with chmod in `sandgate shell`"),
    "No space left": ("is on a full disk", "free some space on the engine"),
    "leads through a link": ("leads through a link", "name the real path"),
}


def _failure(path: str, stderr: str) -> SandgateError:
    for words, (cause, hint) in _FAILURES.items():
        if words in stderr:
            return SandgateError(f"cannot copy: in the sandbox, {path} {cause}", hint)
    return SandgateError(f"cannot copy {path}: {stderr}", "check the path in the sandbox")


def _shell(
    runner: Runner,
    script: str,
    path: str,
    *,
    stdin: process.Input = b"",
    stdout: IO[bytes] | None = None,
) -> bytes:
    argv = ["sh", "-ec", _NO_LINKS + script, "sh", path]
    result = runner.run(argv, stdin=stdin, stdout=stdout, limit=plain_copies.MAX_BYTES)
    if result.code:
        raise _failure(path, result.message)
    return result.out


@contextmanager
def _archive_of(files: Mapping[str, Path]) -> Iterator[IO[bytes]]:
    with process.scratch_file() as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, path in files.items():
                archive.add(path, name, recursive=False)
        stream.seek(0)
        yield stream


def send(runner: Runner, folder: str, files: Mapping[str, Path]) -> None:
    """Put each file or empty folder under its name in `folder`."""
    with _archive_of(files) as stream:
        _shell(runner, 'mkdir -p -- "$1"; tar -x --no-same-owner -C "$1"', folder, stdin=stream)


def send_atomically(runner: Runner, files: Mapping[str, Path], obsolete: Sequence[str]) -> None:
    """Put files into the workspace, and remove the `obsolete` ones.

    If this is cut short, no file there is left half written.
    """
    with _archive_of(files) as stream:
        size = str(os.fstat(stream.fileno()).st_size)
        argv = [PYTHON, "-IS", f"{PROGRAMS}/unpack.py", ".", size, "replace", *obsolete]
        result = runner.run(argv, stdin=stream)
    if result.code:
        raise _failure(next(iter(files)), result.message)


def copy_in(runner: Runner, source: Path, target: str) -> Copied:
    if not source.exists():
        raise SandgateError(f"{source} does not exist", "a path in the sandbox starts with a colon")
    if target.endswith("/") or _shell(runner, '[ ! -d "$1" ] || echo folder', target):
        target = posixpath.join(target, source.name)
    folder, name = posixpath.split(target)
    source = source.resolve()
    files = {name: source}
    for parent, folders, names in os.walk(source):
        for path in (Path(parent, entry) for entry in (*folders, *names)):
            files[f"{name}/{path.relative_to(source)}"] = path
    send(runner, folder or ".", files)
    return Copied(target, [name for name, path in files.items() if not path.is_dir()], [])


def _split_at_root(target: Path, clone: Path) -> tuple[Path, str]:
    """Split `target` into a root folder and a path below that root.

    Whether a name is unsafe is judged by the path below the root. So for a target in the clone, the
    root is the clone, and for any other target it is the target's parent.
    """
    target = target.parent.resolve() / target.name
    root = clone if target.parent.is_relative_to(clone) else target.parent
    return root, target.relative_to(root).as_posix()


def copy_out(runner: Runner, source: str, target: Path, clone: Path, *, overwrite: bool) -> Copied:
    """Only plain files and folders come out, with no executable bit and no git dir.

    A file that would be unsafe to open comes out under another name.
    """
    name = posixpath.basename(posixpath.normpath(source))
    if target.is_dir() and name not in ("", ".", ".."):
        target /= name
    if os.path.lexists(target) and not overwrite:
        raise SandgateError(f"{target} exists", "name another place, or pass --overwrite")
    script = """ls -d -- "$real" >/dev/null; cd -- "$(dirname -- "$real")"
        tar -c --hard-dereference -- "$(basename -- "$real")"
    """
    with process.scratch_file() as stream:
        _shell(runner, script, source, stdout=stream)
        target.parent.mkdir(parents=True, exist_ok=True)
        root, top = _split_at_root(target, clone)
        unpacked = plain_copies.unpack(stream, root, top)
    return Copied(str(root / top), unpacked.files, unpacked.skipped, unpacked.inert)
