"""Starts a detached agent from a background process, so that the user need not wait for set-up.

Until the agent runs, a placeholder record of the run is stored, which `wait`, `logs` and `ls` read
as they read any other.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path

from msgspec import Struct

from sandgate.agents import registry
from sandgate.base import crash_report, locks, serialization, storage
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError, from_system
from sandgate.base.paths import BACKGROUND_START, Home, WorkspacePaths
from sandgate.operations.context import Context
from sandgate.operations.running import choosing, detaching, start, tasks
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import Task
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
    provider: str
    model: str
    task: Task
    lock: int  # The descriptor of the start's lock, which the background process inherits.


def begin(context: Context, choice: ChosenAgent, task: Task) -> None:
    choosing.settle_model(context, choice)  # The user is still there to read a refusal.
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
        extra=list(task.extra),
        ask=task.ask,
        provider=choice.provider,
        model=choice.model,
        is_new_conversation=not choice.resumed,
        activity=runs.first_activity(has_hooks=choice.agent.has_hooks, interactive=False),
    )
    paths.markers.mkdir(exist_ok=True)
    with locks.hold_while_alive(paths.background_start) as lock:
        # Another command may have started an agent while this one waited for the lock.
        other = runs.live(paths)
        if other and not other.is_starting:
            raise runs.already_running(other, choice.ws.flag)
        runs.detached_output(paths).clear()
        step_log(paths).clear()
        storage.write(paths.run, run)
        home = (context.home.config, context.home.state, context.home.default_work_dir)
        request = _StartRequest(
            home,
            context.folder,
            choice.ws.slug,
            choice.agent.name,
            choice.resumed,
            choice.provider,
            choice.model,
            task,
            lock,
        )
        detaching.spawn(__name__, request, lock, paths)


def _record_failure(paths: WorkspacePaths, error: SandgateError) -> None:
    run = runs.latest(paths)
    if run and run.is_starting:
        detaching.OutputReporter(paths).tell(error.summary)
        run.finished, run.exit_code = time.time(), SANDBOX_FAILED_EXIT
        run.ended = Ending(error.cause, error.hint)
        storage.write(paths.run, run)


def _start(home: Home, paths: WorkspacePaths, request: _StartRequest) -> None:
    ws = Workspace.read(home, paths.record)
    if not ws:
        raise SandgateError("the workspace has been removed")
    loaded = settings_for(ws)
    agent = registry.get(loaded.settings, request.agent)
    choice = ChosenAgent(ws, loaded, agent, request.resumed, request.provider, request.model)
    context = Context(home, detaching.OutputReporter(paths), request.folder)
    tasks.run(context, choice, request.task, lambda given: None, in_background=True)


def _main() -> None:
    request: _StartRequest = serialization.decode(sys.stdin.buffer.read(), _StartRequest)
    detaching.take_over(request.lock)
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
