"""The supervisor's tasks, and the one decision that the sandbox ends."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from sandgate.base import crash_report, logs
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.sandbox.protocol.runs import Ending
from sandgate.workspace.model import Workspace

TICK = 0.5  # Seconds between two checks by a task that polls.


def report_bug(ws: Workspace, error: BaseException) -> SandboxError:
    failure = crash_report.write(ws.home, error, "the sandbox's supervisor")
    logs.info(failure.summary)
    return failure


class Lifetime:
    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._tasks: set[asyncio.Task[None]] = set()
        self.ready = asyncio.Event()  # Commands may run.
        # The result is None if the sandbox ends because its last session left. Otherwise it is the
        # reason to give to the sessions that remain.
        self.ending: asyncio.Future[Ending | None] = asyncio.get_running_loop().create_future()
        self.closed = asyncio.Event()  # The last sync is over, and nobody can connect.

    @property
    def is_ending(self) -> bool:
        return self.ending.done()

    def end(self, ending: Ending | None) -> None:
        """Decide that the sandbox ends. If this is called again, the first reason stands."""
        if not self.is_ending:
            self.ending.set_result(ending)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` as a task whose failure ends the sandbox.

        Many tasks enforce a limit or a rule, so it would be unsafe to go on without one.
        """
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if not error:
            return
        if not isinstance(error, SandgateError):
            error = report_bug(self._ws, error)
        self.end(Ending(error.cause, error.hint))
