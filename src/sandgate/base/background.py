"""Runs slow work, such as a download, in a thread that cannot keep the process from ending."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def run(work: Callable[[], T]) -> T:
    done = Future[T]()

    def in_thread() -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=in_thread, daemon=True).start()
    return await asyncio.wrap_future(done)
