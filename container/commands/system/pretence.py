"""Lets a program believe that it is root, with fakeroot."""

import fcntl
import glob
import os
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from system import image

# The relay looks for this folder, to learn whether the system may have changed.
STATE = Path("/run/sandgate/.system")
_DAEMON = "/usr/bin/faked-sysv"


@contextmanager
def locked(name: str) -> Iterator[None]:
    STATE.mkdir(exist_ok=True)
    with (STATE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def open_folders(folders: Iterable[str]) -> None:
    for folder in folders:
        with suppress(OSError):  # The folder is one of Sandgate's, or does not exist yet.
            mode = os.lstat(folder).st_mode
            if stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
                os.chmod(folder, mode | stat.S_IWUSR)


def open_system() -> None:
    with locked("opening"):
        if not (STATE / "is-open").exists():
            open_folders(image.folders())
            (STATE / "is-open").touch()


def _daemon_key() -> str:
    """The key of the daemon that remembers files' pretended owners, for as long as the sandbox runs.

    One daemon serves every `sudo`, so that a server which one has started can outlive it.
    """
    record = STATE / "daemon"
    with locked("daemon"):
        key, _, pid = record.read_text().partition(":") if record.exists() else ("", "", "")
        with suppress(OSError):
            if Path(f"/proc/{pid.strip()}/cmdline").read_bytes().startswith(_DAEMON.encode()):
                return key
        with record.open("w") as file:
            # The daemon begins by closing every possible descriptor, so a low limit saves time.
            argv = ["/own/bin/sh", "-c", f"ulimit -n 256; exec {_DAEMON}"]
            nowhere = subprocess.DEVNULL
            subprocess.run(argv, stdin=nowhere, stdout=file, stderr=nowhere, cwd="/", env={})
        return record.read_text().partition(":")[0]


def variables() -> dict[str, str]:
    """What makes a program pretend. It is empty on an image that has no fakeroot."""
    libraries = glob.glob("/usr/lib/*/libfakeroot/libfakeroot-sysv.so")
    key = _daemon_key() if libraries and os.access(_DAEMON, os.X_OK) else ""
    if not key:
        return {}
    return {
        "LD_PRELOAD": libraries[0],
        "FAKEROOTKEY": key,
        "FAKED_MODE": "unknown-is-root",
        "FAKEROOTDONTTRYCHOWN": "1",
    }
