"""Keeps a signal from cutting a short step in half."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def deferred() -> Iterator[None]:
    """Hold back the signals that end a process, until the block has ended.

    This protects only this process. A child process still gets its own signal at once.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # Signals never interrupt other threads.
        return
    received: list[int] = []
    before = {}
    for number in _TERMINATING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            before[number] = signal.signal(number, lambda caught, _: received.append(caught))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
