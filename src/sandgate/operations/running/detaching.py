"""Runs a module of Sandgate's in a background process, which outlives the command and its terminal."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from sandgate.base import logs, process, serialization
from sandgate.base.paths import WorkspacePaths
from sandgate.base.report import Reporter
from sandgate.sandbox.protocol import runs


class OutputReporter(Reporter):
    """Writes messages to the detached agent's output, where `sandgate logs` shows them."""

    def __init__(self, paths: WorkspacePaths) -> None:
        self._output = runs.detached_output(paths)

    def tell(self, message: str) -> None:
        with logs.ignoring(OSError):
            self._output.append(f"sandgate: {message}\n".encode(errors="replace"))

    note = warn = tell

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        if title:
            self.tell(f"{title}...")
        yield lambda line: None


def _write_holder_pid(lock: int, pid: int) -> None:
    """Write the background process's id into the lock file, so that `stop` can end it.

    The parent and the child both write it. Whichever comes first, the id is then there in time.
    """
    os.pwrite(lock, b"%-20d" % pid, 0)


def spawn(module: str, request: object, lock: int, paths: WorkspacePaths) -> None:
    """The process reads `request` from its stdin, and inherits the descriptor `lock`."""
    with process.scratch_file(serialization.encode(request)) as stdin:
        child = subprocess.Popen(
            [sys.executable, "-Pm", module],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=paths.host,
            pass_fds=(lock,),
            start_new_session=True,
        )
    _write_holder_pid(lock, child.pid)


def _exit_on_signal(*_: object) -> NoReturn:
    raise SystemExit


def take_over(lock: int) -> None:
    """For the background process: from now on, `stop` raises SystemExit in it."""
    signal.signal(signal.SIGTERM, _exit_on_signal)
    _write_holder_pid(lock, os.getpid())
