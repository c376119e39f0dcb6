"""Runs slow work, such as a download, in a thread that cannot keep the supervisor from ending."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def run(work: Callable[[], object]) -> None:
    done = Future[None]()

    def in_thread() -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            work()
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    threading.Thread(target=in_thread, daemon=True).start()
    await asyncio.wrap_future(done)
