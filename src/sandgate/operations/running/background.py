"""Starts a detached agent from a background process, so that the user need not wait for set-up.

Until the agent runs, a placeholder record of the run is stored, which `wait`, `logs` and `ls` read
as they read any other.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from msgspec import Struct

from sandgate.agents import registry
from sandgate.base import crash_report, locks, logs, process, serialization, storage
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError, from_system
from sandgate.base.paths import BACKGROUND_START, Home, WorkspacePaths
from sandgate.base.report import Reporter
from sandgate.operations.context import Context
from sandgate.operations.running import start
from sandgate.operations.running.start import ChosenAgent, Task
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.runs import AgentRun, Ending
from sandgate.sandbox.protocol.steps import step_log
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import settings_for


class _StartRequest(Struct):
    """What the command sends to the process in the background."""

    home: tuple[Path, Path, Path]  # The arguments of `Home`.
    folder: Path
    slug: str
    agent: str
    resumed: AgentRun | None
    task: Task
    lock: int  # The descriptor of the start's lock, which the background process inherits.


class _OutputReporter(Reporter):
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


def begin(context: Context, choice: ChosenAgent, task: Task) -> None:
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
    with locks.hold_while_alive(paths.background_start) as lock:
        # Another command may have started an agent while this one waited for the lock.
        other = runs.live(paths)
        if other and not other.is_starting:
            raise runs.already_running(other)
        runs.detached_output(paths).clear()
        step_log(paths).clear()
        storage.write(paths.run, run)
        home = (context.home.config, context.home.state, context.home.default_work_dir)
        request = _StartRequest(
            home, context.folder, choice.ws.slug, choice.agent.name, choice.resumed, task, lock
        )
        with process.scratch_file(serialization.encode(request)) as stdin:
            child = subprocess.Popen(
                [sys.executable, "-Pm", __name__],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=paths.host,
                pass_fds=(lock,),
                start_new_session=True,
            )
        _write_holder_pid(lock, child.pid)


def _write_holder_pid(lock: int, pid: int) -> None:
    """Write the background process's id into the lock file, so that `stop` can end it.

    The parent and the child both write it. Whichever comes first, the id is then there in time.
    """
    os.pwrite(lock, b"%-20d" % pid, 0)


def _record_failure(paths: WorkspacePaths, error: SandgateError) -> None:
    run = runs.latest(paths)
    if run and run.is_starting:
        _OutputReporter(paths).tell(error.summary)
        run.finished, run.exit_code = time.time(), SANDBOX_FAILED_EXIT
        run.ended = Ending(error.cause, error.hint)
        storage.write(paths.run, run)


def _exit_on_signal(*_: object) -> NoReturn:
    raise SystemExit


def _start(home: Home, paths: WorkspacePaths, request: _StartRequest) -> None:
    ws = Workspace.read(home, paths.record)
    if not ws:
        raise SandgateError("the workspace has been removed")
    loaded = settings_for(ws)
    choice = ChosenAgent(ws, loaded, registry.get(loaded.settings, request.agent), request.resumed)
    context = Context(home, _OutputReporter(paths), request.folder)
    start.start(context, choice, request.task, lambda given: None, in_background=True)


def _main() -> None:
    signal.signal(signal.SIGTERM, _exit_on_signal)
    request: _StartRequest = serialization.decode(sys.stdin.buffer.read(), _StartRequest)
    _write_holder_pid(request.lock, os.getpid())
    home = Home(*request.home)
    paths = home.workspace(request.slug)
    try:
        _start(home, paths, request)
    except SystemExit:
        _record_failure(paths, SandgateError("it was stopped before the agent had started"))
    except SandgateError as error:
        _record_failure(paths, error)
    except OSError as error:
        _record_failure(paths, from_system(error))
    except Exception as error:
        typed = [request.task.prompt or "", *request.task.extra]
        _record_failure(paths, crash_report.write(home, error, "`start`", typed))


if __name__ == "__main__":
    _main()
