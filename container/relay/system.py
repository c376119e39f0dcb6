"""Tells the supervisor whether the system needs restoring or saving. `commands/system` does both."""

import os
from contextlib import suppress

from relay.prepare import FILES

_ARCHIVE = "/home/agent/.local/state/sandgate/system.tar"
_STARTED = f"{FILES}/.started"


def note_start() -> int:
    """Returns the time, in seconds by the clock that stamps the sandbox's files."""
    with open(_STARTED, "w") as file:
        return int(os.fstat(file.fileno()).st_ctime)


def is_saved() -> bool:
    return os.path.lexists(_ARCHIVE)


def may_have_changed() -> bool:
    """Whether `sudo` has run, or something has changed where writing needs no `sudo`."""
    if os.path.exists(f"{FILES}/.system"):
        return True
    with suppress(OSError):
        started = os.stat(_STARTED).st_ctime_ns
        in_etc = (
            f"{folder}/{name}" for folder, _, names in os.walk("/etc") for name in (".", *names)
        )
        return any(os.lstat(path).st_ctime_ns > started for path in ("/opt", "/usr", *in_etc))
    return True
