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
    # Loaded here, after `_main` has set the garbage collector.
    from typer import completion

    from sandgate.cli import failures, parser

    if COMPLETION_VARIABLE in os.environ:
        completion.completion_init()  # type: ignore[attr-defined]
    try:
        with failures.reported(program):
            parser.parser_for(program).main(words, program, COMPLETION_VARIABLE)
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def _interrupt(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # Unlike the default, this lets clean-up run.


def _main(program: str) -> NoReturn:
    # Collecting garbage during imports, and tearing every module down, is a tenth of a short run.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Paths keep their bytes, and no text can fail.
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
    except KeyboardInterrupt:  # This and the next come from a signal just before or after the run.
        code = 128 + signal.SIGINT
    except SystemExit as ended:
        code = int(ended.code or 0)
    except OSError:
        code = code or 128 + signal.SIGPIPE
    os._exit(code)


def sandgate() -> NoReturn:
    _main("sandgate")


def agent_start() -> NoReturn:
    _main("agent-start")


def agent_pull() -> NoReturn:
    _main("agent-pull")


def agent_push() -> NoReturn:
    _main("agent-push")
