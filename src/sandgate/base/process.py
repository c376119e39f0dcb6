"""Runs every short-lived program, with an explicit environment, bounded output and a deadline."""

from __future__ import annotations

import getpass
import os
import selectors
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from msgspec import Struct

from sandgate.base import locks, logs
from sandgate.base.errors import SandgateError

MAX_OUTPUT = 512 * 1024**2
TIMEOUT = 1800.0
_TERMINATE_SECONDS = 3  # How long a program has to end after SIGTERM, before it is killed.
_SILENCE_SECONDS = 0.5  # After this long without output, check whether the program has ended.
_EXIT_POLL_SECONDS = 0.0002  # Short, since a program that has closed its output is about to end.
Input = bytes | IO[bytes]


class Result(Struct, frozen=True):
    code: int
    out: bytes
    err: bytes

    @property
    def message(self) -> str:
        return self.err.decode(errors="replace").strip()[-2000:]

    @property
    def was_killed(self) -> bool:
        """Whether a signal ended the program. Git's own exit codes go no higher than 129."""
        return self.code < 0 or 129 < self.code < 160


class TooMuchOutput(SandgateError):
    def __init__(self, program: str) -> None:
        super().__init__(f"{program} produced more output than Sandgate accepts")


def scratch_file(content: bytes = b"") -> IO[bytes]:
    """An unnamed file, positioned at its start."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    stdin: Input = b"",
    stdout: IO[bytes] | None = None,
    limit: int = MAX_OUTPUT,
    timeout: float = TIMEOUT,
    logged_as: str = "",
) -> Result:
    """Run a program to its end.

    The log gets only the program's name, or `logged_as`, because an argument may be a secret.
    """
    began, shown = time.monotonic(), logged_as or os.path.basename(argv[0])
    with ExitStack() as stack:
        if isinstance(stdin, bytes) and stdin:
            stdin = stack.enter_context(scratch_file(stdin))
        process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL if isinstance(stdin, bytes) else stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=locks.descriptors_for_children(),
        )
        stack.enter_context(process)
        try:
            out, err = _collect(process, argv[0], limit, timeout)
        except BaseException:
            _terminate(process)
            logs.detail(f"{shown}: abandoned after {logs.took(began)}")
            raise
        code = process.wait()
    logs.detail(f"{shown}: exit {code}, {logs.took(began)}")
    return Result(code, out, err)


def _terminate(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # Unlike a kill, this lets git remove its lock files.
    try:
        process.wait(_TERMINATE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def _collect(
    process: subprocess.Popen[bytes], program: str, limit: int, timeout: float
) -> tuple[bytes, bytes]:
    """Read the program's stdout and stderr until the program has ended.

    This does not wait for the pipes to close, since a daemon that the program started may keep them
    open for good.
    """
    out, err = bytearray(), bytearray()
    deadline = time.monotonic() + timeout
    with selectors.DefaultSelector() as pipes:
        for pipe, collected in ((process.stdout, out), (process.stderr, err)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, collected)
        while time.monotonic() < deadline:
            has_ended = process.poll() is not None
            if not pipes.get_map():
                if has_ended:
                    return bytes(out), bytes(err)
                time.sleep(_EXIT_POLL_SECONDS)
                continue
            ready = pipes.select(_SILENCE_SECONDS)
            if has_ended and not ready:
                return bytes(out), bytes(err)
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 16)
                key.data.extend(chunk)
                if not chunk:
                    pipes.unregister(key.fd)
            del err[: -(1 << 16)]
            if len(out) > limit:
                raise TooMuchOutput(program)
    raise SandgateError(
        f"{program} did not finish within {timeout:g} seconds", "run it yourself to see why"
    )


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # An id that the system has no name for.
        return str(os.getuid())
