"""Writes down a bug in Sandgate, in a file that is safe to attach to a report."""

from __future__ import annotations

import os
import platform
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from sandgate import __version__
from sandgate.base import logs
from sandgate.base.errors import SandboxError
from sandgate.base.paths import Home
from sandgate.base.text import printable

_REPORTS_KEPT = 20


def _report_text(error: BaseException, what: str, typed: Sequence[str]) -> str:
    trace = logs.mask("".join(traceback.format_exception(error)), also=typed)
    lines = [
        f"Sandgate {__version__} failed in: {what}",
        f"Python {platform.python_version()} on {platform.platform()}",
        "",
        printable(trace, keep="\n"),
        "Its last steps:",
        *map(logs.stamped, logs.recent()),
    ]
    return "\n".join(lines) + "\n"


def _save(home: Home, text: str) -> Path:
    folder = home.make(home.crash_reports)
    file = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.txt"
    file.write_text(text, encoding="utf-8")
    for old in sorted(folder.glob("*.txt"), key=os.path.getmtime)[:-_REPORTS_KEPT]:
        old.unlink(missing_ok=True)
    return file


def write(home: Home, error: BaseException, what: str, typed: Sequence[str] = ()) -> SandboxError:
    """Save a crash report, and return the error to show to the user.

    `what` names the command that failed. `typed` is what the user typed, which is masked in the
    traceback because any of it may be a secret.
    """
    cause = f"a bug in Sandgate stopped {what} ({type(error).__name__})"
    try:
        file = _save(home, _report_text(error, what, typed))
    except OSError as problem:
        return SandboxError(cause, f"its report could not be saved: {problem.strerror}")
    return SandboxError(cause, f"please attach {file} to a bug report; it has secrets masked")
