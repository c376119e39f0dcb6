"""The supervisor's process: one per running sandbox. It reads its plan from its stdin."""

from __future__ import annotations

import gc
import os
import pickle
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from sandgate import records
from sandgate.sandbox import reaper
from sandgate.sandbox.access import SUPERVISOR_LOCK
from sandgate.sandbox.engine import Engine
from sandgate.sandbox.plan import Plan


def _read_plan(channel: socket.socket) -> Plan | None:
    """From the command that launched this process, and from nobody else."""
    size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
    content = channel.recv(size, socket.MSG_WAITALL) if size else b""
    return pickle.loads(content) if size and len(content) == size else None


def main() -> None:
    gc.disable()  # Until the imports are done.
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not (plan := _read_plan(channel)):
        return
    # Each connection takes a descriptor, and macOS allows 256 unless asked.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    host, engine = plan.ws.host, Engine(plan.endpoint)
    with ExitStack() as cleanup, ExitStack() as presence, ThreadPoolExecutor(1) as pool:
        # The next supervisor may start as soon as this one has only its container left to remove.
        held = presence.enter_context(records.lock(host / SUPERVISOR_LOCK))
        os.write(held, b"%-20d" % os.getpid())  # For `stop`, should this process get stuck.
        marker = host / "containers" / plan.container
        cleanup.enter_context(reaper.guarding(marker, plan.endpoint, services=bool(plan.services)))
        attached = pool.submit(engine.start_attached, plan.container, plan.spec)

        # These load while the engine works.
        import uvloop

        from sandgate.sandbox.live import supervise

        gc.freeze()
        gc.enable()
        reaper.clear(host)
        uvloop.run(supervise(plan, engine, attached, channel))
    os._exit(0)


if __name__ == "__main__":
    main()
