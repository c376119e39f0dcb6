"""Ends the sandbox's other processes, and reads small files such as those in /proc."""

import os
import signal
import time
from contextlib import suppress


def read_start(path: str) -> str:
    """The first 4096 bytes of a file, or "". The read never blocks, even if the file is a pipe."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, 4096).decode("latin-1")
        finally:
            os.close(descriptor)
    return ""


def is_in_container() -> bool:
    """`confine` sets the variable. Without it, the processes and the system are a real machine's."""
    return "CONFINED" in os.environ


def _others() -> list[int]:
    """The ids of this container's processes, apart from the relay and its parents.

    They are told by their table of mounts, since a service's processes have a different table.
    """
    if not is_in_container():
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
            with suppress(OSError):  # The process has just ended by itself.
                os.kill(pid, signal.SIGKILL)
        time.sleep(milliseconds / 1000)
