"""The sandbox's other processes."""

import os
import signal
import time
from contextlib import suppress


def read_start(path: str) -> str:
    """The first page of a file, or nothing. It never waits, though the file be a pipe."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, 4096).decode("latin-1")
        finally:
            os.close(descriptor)
    return ""


def _others() -> list[int]:
    """Only this container's processes have its table of mounts. A service's have another."""
    if "CONFINED" not in os.environ:  # `confine` sets it, so this is no container.
        return []
    ours = read_start("/proc/self/mountinfo")
    pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
    pids -= {1, os.getpid(), os.getppid()}
    return [pid for pid in pids if ours and read_start(f"/proc/{pid}/mountinfo") == ours]


def end_others() -> None:
    for milliseconds in range(100):
        if not (left := _others()):
            return
        for pid in left:
            with suppress(OSError):  # It has just ended.
                os.kill(pid, signal.SIGKILL)
        time.sleep(milliseconds / 1000)
