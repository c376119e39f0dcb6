"""The supervisor's own log, `supervisor.log`, and its reports of bugs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sandgate import crash_report, logs
from sandgate.config.load import protect_values
from sandgate.errors import SandgateError
from sandgate.supervisor.plan import Plan
from sandgate.workspace.model import Workspace

_MAX_BYTES = 1024**2


def report_bug(ws: Workspace, error: BaseException) -> SandgateError:
    failure = crash_report.write(ws.home, error, "the sandbox's supervisor")
    logs.info(failure.summary)
    return failure


@contextmanager
def keeping(plan: Plan) -> Iterator[None]:
    """The plan's secrets were read by another process, so this one has yet to learn to mask them."""
    logs.protect(*plan.key_values.values(), *(service.password for service in plan.services))
    protect_values(plan.loaded.settings)
    file = logs.RotatingFile(plan.ws.paths.supervisor_log, _MAX_BYTES)

    def write(line: logs.Line) -> None:
        if not line.is_detail:
            with suppress(OSError):  # The disk may be full, or the workspace removed.
                file.append(f"{logs.stamped(line)}\n".encode())

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value:
            report_bug(plan.ws, failure.exc_value)

    threading.excepthook = thread_failed
    with logs.listening(write):
        yield
