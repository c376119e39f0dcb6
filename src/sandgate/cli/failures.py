"""Turns whatever stops a command into a message and an exit code."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from sandgate.base.errors import (
    SANDBOX_FAILED_EXIT,
    SandboxError,
    SandgateError,
    UsageError,
    from_system,
)
from sandgate.base.paths import Home
from sandgate.cli import output


def _from_bug(error: Exception, command: str) -> SandgateError:
    from sandgate.base import crash_report  # It is slow to load, and seldom needed.

    values = [word.partition("=")[2] if word.startswith("-") else word for word in sys.argv[1:]]
    typed = [value for value in values if value not in command.split()]
    return crash_report.write(Home.find(), error, f"`{command}`", typed)


@contextmanager
def reported(command: str, *, returns_anothers_code: bool = False) -> Iterator[None]:
    """Report any failure in the block to the user, and raise SystemExit with its exit code."""
    try:
        yield
    except typer.Exit:
        raise
    except typer.TyperException as error:  # The parser words this one itself.
        output.json_result.note_failure(UsageError.code, error.format_message(), "see --help")
        raise
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise SystemExit(128 + signal.SIGPIPE) from None
    except SandgateError as error:
        failure = error
    except OSError as error:
        failure = from_system(error)
    except Exception as error:
        failure = _from_bug(error, command)
    else:
        return
    output.error(failure.cause, failure.hint)
    output.json_result.note_failure(failure.code, failure.cause, failure.hint)
    is_sandbox_failure = returns_anothers_code and isinstance(failure, SandboxError)
    raise SystemExit(SANDBOX_FAILED_EXIT if is_sandbox_failure else failure.exit_code)
