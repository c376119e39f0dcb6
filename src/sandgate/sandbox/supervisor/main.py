"""The supervisor's process: one for each sandbox, which it plans, starts, serves and removes."""

from __future__ import annotations

import gc
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from sandgate import __version__
from sandgate.backends.base import StartProgress
from sandgate.base import crash_report, locks, logs, system
from sandgate.base.errors import SandboxError, SandgateError, from_system
from sandgate.base.paths import Home, WorkspacePaths
from sandgate.sandbox import reaper
from sandgate.sandbox.protocol.control import Failure
from sandgate.sandbox.start import agent_storage, planning
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.first_client import ClientGone, FirstClient
from sandgate.workspace.model import Workspace

_WANTED_DESCRIPTORS = 8192  # Each connection takes one.
_MAX_LOG_BYTES = 1024**2
_USUAL_GC_THRESHOLD = 2000


def _log_writer(paths: WorkspacePaths) -> logs.Listener:
    file = logs.RotatingFile(paths.supervisor_log, _MAX_LOG_BYTES)

    def write(line: logs.Line) -> None:
        if not line.is_detail:
            # The disk may be full, or the workspace removed. There is nowhere left to say so.
            with suppress(OSError):
                file.append(f"{logs.stamped(line)}\n".encode())

    return write


def _plan(home: Home, command: FirstClient) -> StartPlan:
    """Make the plan, and do the work on the volumes that needs a helper container."""
    ws = Workspace.read(home, home.workspace(command.request.slug).record)
    if not ws:
        raise SandgateError("the workspace has been removed")
    plan = planning.make_plan(ws, command.request, command.requester)
    if ws.paths.engine_running.exists():
        # The last supervisor did not clear up after its inner engine, whose containers may have
        # left files that belong to other users.
        plan.chown_volumes(only_own=True)
        ws.paths.engine_running.unlink()
    agent_storage.take_share(plan, command.requester)
    return plan


def _run(plan: StartPlan, command: FirstClient) -> None:
    paths = plan.ws.paths
    with ExitStack() as cleanup, ExitStack() as presence, ThreadPoolExecutor(1) as pool:
        # `presence` is released before `cleanup` removes the container, so that the next supervisor
        # need not wait for the removal.
        held = presence.enter_context(locks.hold_while_alive(paths.supervisor_lock))
        # `stop` reads this id to kill the supervisor, should it get stuck.
        os.write(held, b"%-20d" % os.getpid())
        cleanup.enter_context(reaper.guarding(paths.markers / plan.spec.name, plan.backend))
        logs.info(f"starting {plan.spec.name}")
        progress = StartProgress()
        starting = pool.submit(plan.backend.start, plan.spec, progress)

        # Imported here, so that it loads while the engine starts the container.
        from sandgate.sandbox.supervisor import supervisor

        gc.freeze()
        gc.set_threshold(_USUAL_GC_THRESHOLD)
        supervisor.supervise(plan, starting, progress, command)


def _serve(command: FirstClient) -> None:
    home = Home(*command.request.home)
    paths = home.workspace(command.request.slug)
    with logs.listening(_log_writer(paths)), logs.listening(command.trace):
        logs.info(f"supervisor {os.getpid()} of Sandgate {__version__}")
        try:
            with command.interrupting_if_gone():
                plan = _plan(home, command)
            _run(plan, command)
        except SandgateError as error:
            failure = error
        except OSError as error:
            explained = from_system(error)
            failure = SandboxError(explained.cause, explained.hint)
        except Exception as error:
            failure = crash_report.write(home, error, "the sandbox's supervisor")
        else:
            return
        logs.info(f"failed: {failure.summary}")
        command.send(Failure.of(failure))


def main() -> None:
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    system.allow_descriptors(_WANTED_DESCRIPTORS)
    with suppress(ClientGone):
        _serve(FirstClient(channel))
    os._exit(0)
