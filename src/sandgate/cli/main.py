"""The programs' entry points."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from sandgate.cli.catalogue import COMPLETION_VARIABLE


def run(words: Sequence[str], program: str = "sandgate") -> int:
    # Imported here so that they load after `_main` has made garbage collection less frequent.
    from typer import completion

    from sandgate.base.paths import POLICY_VARIABLE, named_policy
    from sandgate.cli import failures, output, parser

    if policy := named_policy():  # The processes that inherit the variable run in other folders.
        os.environ[POLICY_VARIABLE] = str(policy)
    if COMPLETION_VARIABLE in os.environ:
        completion.completion_init()  # type: ignore[attr-defined]
    try:
        try:
            with failures.reported(program):
                parser.parser_for(program).main(words, program, COMPLETION_VARIABLE)
        finally:
            with failures.reported(program):
                output.json_result.finish()
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def _interrupt(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # Unlike the signal's default action, this lets clean-up run.


def _main(program: str) -> NoReturn:
    # Collecting garbage during imports, and tearing down every module at exit, would take a tenth
    # of a short run. This threshold avoids the first cost, and `os._exit` below avoids the second.
    gc.set_threshold(100_000)
    # Print a path that is not valid UTF-8 as its original bytes, and never fail to encode text.
    if isinstance(sys.stdout, io.TextIOWrapper):
        utf8 = sys.stdout.encoding == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if utf8 else "backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    code = 1
    try:
        code = run(sys.argv[1:], program)
        sys.stdout.flush()
        sys.stderr.flush()
    # This exception and SystemExit come from a signal just before or after `run`.
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except SystemExit as ended:
        code = int(ended.code or 0)
    except OSError:
        code = code or 128 + signal.SIGPIPE
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # One more signal must not change the exit code.
    os._exit(code)


def sandgate() -> NoReturn:
    _main("sandgate")


def agent_start() -> NoReturn:
    _main("agent-start")


def agent_pull() -> NoReturn:
    _main("agent-pull")


def agent_push() -> NoReturn:
    _main("agent-push")
