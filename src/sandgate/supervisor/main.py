"""The supervisor's process: one per running sandbox. It reads its order from its stdin."""

from __future__ import annotations

import gc
import os
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from sandgate import __version__, locks, logs, system
from sandgate.backends import registry
from sandgate.backends.base import Progress
from sandgate.errors import SandgateError
from sandgate.supervisor import logbook, reaper
from sandgate.supervisor.order import Order

_WANTED_DESCRIPTORS = 8192  # Each connection takes one.


def _read_order(channel: socket.socket) -> Order | None:
    """From the command that launched this process, and from nobody else."""
    size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
    content = channel.recv(size, socket.MSG_WAITALL) if size else b""
    return pickle.loads(content) if size and len(content) == size else None


def _run(order: Order, channel: socket.socket) -> None:
    paths = order.paths
    with ExitStack() as cleanup, ExitStack() as presence, ThreadPoolExecutor(1) as pool:
        # The next supervisor may start as soon as this one has only its container left to remove.
        held = presence.enter_context(locks.presence(paths.supervisor_lock))
        os.write(held, b"%-20d" % os.getpid())  # For `stop`, should this process get stuck.
        cleanup.enter_context(reaper.guarding(paths.markers / order.spec.name, order.backend))
        progress = Progress()
        starting = pool.submit(order.backend.start, order.spec, progress)
        from sandgate.supervisor.supervisor import supervise  # It loads while the engine works.

        plan = pickle.loads(order.plan)
        gc.freeze()
        gc.enable()
        supervise(plan, starting, progress, channel)


def main() -> None:
    gc.disable()  # Until the imports are done.
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    registry.backend_class("unix")  # The usual one loads while the launcher works.
    order = _read_order(channel)
    if not order:
        return
    system.allow_descriptors(_WANTED_DESCRIPTORS)
    with logbook.keeping(order.paths):
        logs.info(f"supervisor {os.getpid()} of Sandgate {__version__}, for {order.spec.name}")
        try:
            _run(order, channel)
        except (SandgateError, OSError) as error:
            logs.info(f"failed: {error}")
    os._exit(0)


if __name__ == "__main__":
    main()
