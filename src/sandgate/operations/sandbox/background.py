"""Starts a detached agent from a process of its own, so that the user need not wait for set-up.

Until the agent runs, a record of a run stands for it, which `wait`, `logs` and `ls` read as usual.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from sandgate import crash_report, locks, process, storage
from sandgate.config.load import protect_values
from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.operations.context import Context
from sandgate.operations.sandbox import start
from sandgate.operations.sandbox.start import Choice, Task
from sandgate.paths import BACKGROUND_START, WorkspacePaths
from sandgate.protocol import runs
from sandgate.protocol.runs import AgentRun, Ending
from sandgate.protocol.steps import step_log
from sandgate.report import Reporter
from sandgate.workspace.integrity import clone_git


class _Logbook(Reporter):
    """Writes where `logs` reads."""

    def __init__(self, paths: WorkspacePaths) -> None:
        self._output = runs.detached_output(paths)

    def tell(self, message: str) -> None:
        with suppress(OSError):
            self._output.append(f"sandgate: {message}\n".encode(errors="replace"))

    note = warn = tell

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        if title:
            self.tell(f"{title}...")
        yield lambda line: None


def begin(context: Context, choice: Choice, task: Task) -> None:
    paths = choice.ws.paths
    run = AgentRun(
        agent=choice.agent.name,
        head=clone_git(choice.ws).resolve("HEAD"),
        interactive=task.prompt is None,
        detached=True,
        container=BACKGROUND_START,
        started=time.time(),
        folder=start.place_of(context, choice, task).folder(choice.loaded.settings.start_in),
        task=task.summary,
        activity=runs.first_activity(has_hooks=choice.agent.has_hooks, interactive=False),
    )
    paths.markers.mkdir(exist_ok=True)
    with locks.presence(paths.background_start) as held:
        other = runs.live(paths)  # Another may have been quicker.
        if other and not other.is_starting:
            raise runs.already_running(other)
        runs.detached_output(paths).clear()
        step_log(paths).clear()
        storage.write(paths.run, run)
        with process.scratch_file(pickle.dumps((context.folder, choice, task, held))) as order:
            child = subprocess.Popen(
                [sys.executable, "-Pm", __name__],
                stdin=order,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=paths.host,
                pass_fds=(held,),
                start_new_session=True,
            )
        _name_holder(held, child.pid)


def _name_holder(lock: int, pid: int) -> None:
    """For `stop`. Both processes write it, since either may need it first."""
    os.pwrite(lock, b"%-20d" % pid, 0)


def _record_failure(paths: WorkspacePaths, error: SandgateError) -> None:
    run = runs.latest(paths)
    if run and run.is_starting:
        _Logbook(paths).tell(error.summary)
        run.finished, run.exit_code = time.time(), SANDBOX_FAILED_EXIT
        run.ended = Ending(error.cause, error.hint)
        storage.write(paths.run, run)


def _stop(*_: object) -> NoReturn:
    raise SystemExit


def _main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    folder, choice, task, held = pickle.load(sys.stdin.buffer)
    _name_holder(held, os.getpid())
    protect_values(choice.loaded.settings)
    ws = choice.ws
    try:
        context = Context(ws.home, _Logbook(ws.paths), folder)
        start.start(context, choice, task, lambda given: None, in_background=True)
    except SystemExit:
        _record_failure(ws.paths, SandgateError("it was stopped before the agent had started"))
    except SandgateError as error:
        _record_failure(ws.paths, error)
    except OSError as error:
        _record_failure(ws.paths, SandgateError(str(error), "`sandgate doctor` may say more"))
    except Exception as error:
        typed = [task.prompt or "", *task.extra]
        _record_failure(ws.paths, crash_report.write(ws.home, error, "`start`", typed))


if __name__ == "__main__":
    _main()
