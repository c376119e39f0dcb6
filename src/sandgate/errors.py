"""Expected failures. Each has a cause, a way out and an exit code."""

from __future__ import annotations


class SandgateError(Exception):
    """Refused or failed."""

    exit_code = 1

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint


class UsageError(SandgateError):
    """Wrong usage or settings."""

    exit_code = 2


class WouldLoseWork(SandgateError):
    """Refused, because no flag has named the loss."""


class SandboxError(SandgateError):
    """The sandbox itself failed. Commands that return another program's code exit 125."""


class EngineError(SandboxError):
    """The container engine is absent, stopped or unwilling."""


class SharingError(SandboxError):
    """The clone's files cannot be shared safely with a container."""


class UnprovedError(SharingError):
    """Nothing is known to be wrong, but the host's git dir cannot be shown to be out of reach."""


class StuckError(SandboxError):
    """A running sandbox does not answer."""


TIME_LIMIT_EXIT = 124
SANDBOX_FAILED_EXIT = 125
