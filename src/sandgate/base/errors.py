"""Expected failures. Each has a cause, a way out and an exit code."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
TIME_LIMIT_EXIT = 124
SANDBOX_FAILED_EXIT = 125


class SandgateError(Exception):
    """Sandgate refused to do something, or failed for a reason that is not a bug."""

    exit_code = 1
    code = "failed"  # What `--json` calls this kind of failure. docs/scripts.md lists them all.

    def __init__(self, cause: str, hint: str = "", *, code: str = "") -> None:
        super().__init__(cause)
        self.code = code or self.code
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return self.cause

    @property
    def summary(self) -> str:
        """The cause and the way out, on one line."""
        return f"{self.cause}; {self.hint}" if self.hint else self.cause

    def add_hint(self, hint: str) -> None:
        self.hint = "; ".join(part for part in (self.hint, hint) if part)


class UsageError(SandgateError):
    """Wrong usage or settings."""

    exit_code = 2
    code = "usage"


class PolicyRefusal(UsageError):
    """A policy file forbids something, or cannot be read."""

    code = "policy"


class TimedOut(SandgateError):
    exit_code = TIME_LIMIT_EXIT
    code = "timeout"


class WouldLoseWork(SandgateError):
    """A command refused to destroy work, because no flag such as --discard-work allowed it."""

    code = "would_lose_work"


class SandboxError(SandgateError):
    """The sandbox itself failed. Commands that return another program's code exit 125."""

    code = "sandbox"


class EngineError(SandboxError):
    """The container engine is absent, stopped or unwilling."""

    code = "engine"


class EngineRefusal(EngineError):
    """The engine was reached, and answered with an error."""


class InstallError(SandboxError):
    """An agent or a tool could not be installed."""


class StuckError(SandboxError):
    """A running sandbox does not answer."""


def from_system(error: OSError) -> SandgateError:
    where = f": {error.filename}" if error.filename else ""
    return SandgateError(f"{error.strerror or error}{where}", "`sandgate doctor` may say more")


def parse_argument(parse: Callable[[str], T], text: str) -> T:
    """Parse text that the user typed. A ValueError becomes the hint of a UsageError."""
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"cannot use '{text}'", str(error)) from None
