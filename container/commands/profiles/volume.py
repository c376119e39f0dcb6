"""Reads and writes files in a volume where an agent may have made any path a link or a pipe."""

import fcntl
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from profiles.order import Json

_MAX_BYTES = 16 * 1024**2


def is_direct(root: str, path: str) -> bool:
    """Whether none of the folders on the way to `path` is a link."""
    folder = os.path.dirname(f"{root}/{path}")
    return os.path.realpath(folder) == os.path.normpath(folder)


def read(root: str, path: str) -> bytes | None:
    """The file's content, or None for anything but a small plain file."""
    if not is_direct(root, path):
        return None
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(f"{root}/{path}", flags), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BYTES:
                return file.read(_MAX_BYTES)
    return None


def write(root: str, path: str, content: bytes, mode: int = 0o600) -> None:
    """Replaces a file atomically. When root writes it, the file gets the volume's owner."""
    if not is_direct(root, path):
        raise OSError(f"{path} is reached through a link")
    target, owner = f"{root}/{path}", os.stat(root)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = f"{target}.{os.urandom(4).hex()}"
    with open(draft, "xb") as file:
        os.fchmod(file.fileno(), mode)
        if os.geteuid() == 0:
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        file.write(content)
    os.replace(draft, target)


def remove(root: str, path: str) -> bool:
    """Removes a file, and returns whether there was one."""
    with suppress(OSError):
        if is_direct(root, path):
            os.unlink(f"{root}/{path}")
            return True
    return False


def files_below(root: str, path: str) -> Iterator[str]:
    """The files below `path`, or `path` itself if it is a file.

    Links to folders are listed, and not followed.
    """
    whole = f"{root}/{path}"
    if not os.path.lexists(whole) or not is_direct(root, path):
        return
    if os.path.islink(whole) or not os.path.isdir(whole):
        yield path
        return
    for name in sorted(os.listdir(whole)):
        yield from files_below(root, os.path.join(path, name))


def read_record(root: str, name: str) -> Json:
    with suppress(ValueError, RecursionError):
        record = json.loads(read(root, name) or b"{}")
        if isinstance(record, dict):
            return record
    return {}


def write_record(root: str, name: str, record: Json, mode: int = 0o600) -> None:
    write(root, name, json.dumps({**record, "format": 1}).encode(), mode)


@contextmanager
def locked(root: str) -> Iterator[None]:
    folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
