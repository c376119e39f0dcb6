"""The supervisor's process: one per running sandbox. It reads its plan from its stdin."""

from __future__ import annotations

import gc
import os
import pickle
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from sandgate import __version__, locks, logs
from sandgate.errors import SandboxError, SandgateError
from sandgate.protocol import control
from sandgate.supervisor import logbook, reaper
from sandgate.supervisor.plan import Plan

_WANTED_DESCRIPTORS = 8192


def _read_plan(channel: socket.socket) -> Plan | None:
    """From the command that launched this process, and from nobody else."""
    size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
    content = channel.recv(size, socket.MSG_WAITALL) if size else b""
    return pickle.loads(content) if size and len(content) == size else None


def _allow_more_descriptors() -> None:
    """Each connection takes one, and macOS allows 256 unless asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS
    if hard != resource.RLIM_INFINITY:
        wanted = min(hard, wanted)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _tell_launcher(channel: socket.socket, plan: Plan, error: SandgateError) -> None:
    logs.info(f"failed: {error.cause}")
    replies: list[control.Reply] = []
    if plan.verbose:
        replies += [control.Trace(line.text) for line in logs.recent()]
    with suppress(OSError):
        for reply in (*replies, control.Failure.of(error)):
            channel.sendall(control.encode_reply(reply))


def _supervise(plan: Plan, channel: socket.socket) -> None:
    paths = plan.ws.paths
    with ExitStack() as cleanup, ExitStack() as presence, ThreadPoolExecutor(1) as pool:
        # The next supervisor may start as soon as this one has only its container left to remove.
        held = presence.enter_context(locks.presence(paths.supervisor_lock))
        os.write(held, b"%-20d" % os.getpid())  # For `stop`, should this process get stuck.
        marker = paths.markers / plan.spec.name
        cleanup.enter_context(reaper.guarding(marker, plan.backend))
        starting = pool.submit(plan.backend.start, plan.spec)
        # These load while the engine works.
        import uvloop

        from sandgate.supervisor.supervisor import supervise

        gc.freeze()
        gc.enable()
        try:
            reaper.clear(paths)
            uvloop.run(supervise(plan, starting, channel))
        except SandgateError as error:
            _tell_launcher(channel, plan, error)


def main() -> None:
    gc.disable()  # Until the imports are done.
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    plan = _read_plan(channel)
    if not plan:
        return
    _allow_more_descriptors()
    with logbook.keeping(plan):
        logs.info(f"supervisor {os.getpid()} of Sandgate {__version__}, for {plan.spec.name}")
        try:
            _supervise(plan, channel)
        except SandgateError as error:
            logs.info(f"could not clear up: {error.cause}")
        except Exception as error:
            failure = logbook.report_bug(plan.ws, error)
            _tell_launcher(channel, plan, SandboxError(failure.cause, failure.hint))
    os._exit(0)


if __name__ == "__main__":
    main()
