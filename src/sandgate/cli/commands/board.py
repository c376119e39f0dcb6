"""board: every workspace, live."""

from __future__ import annotations

import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.cli import output
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace


def _run_command(ws: Workspace, words: Sequence[str]) -> None:
    """Run a Sandgate command for the workspace, as if the user had typed it in that project."""
    folder, name = (
        (ws.original, ws.name) if (ws.original / ".git").exists() else (Path("/"), ws.slug)
    )
    argv = list(words) if words[0] == "-w" else ["-w", name, *words]
    output.say(f"\n$ sandgate {shlex.join(argv)}", style="dim")
    handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for that command alone.
    try:
        done = subprocess.run([sys.executable, "-Pm", "sandgate", *argv], cwd=folder, check=False)
        if done.returncode or words[0] in ("push", "attach", "rewind", "start", "pull"):
            output.ask("Press Enter to return to the board.")
    finally:
        signal.signal(signal.SIGINT, handler)


def _hang_up(number: int, _: object) -> NoReturn:
    """Exit on SIGHUP, and ignore the SIGCONT that follows, which would make Textual draw again."""
    signal.signal(signal.SIGCONT, lambda *_: None)
    raise SystemExit(128 + number)


def board_command() -> None:
    """Show every project's workspaces, live, with those that need you first.

    While it is open, a refused connection waits up to 25 seconds for your answer.

    Example: sandgate board
    """
    if not (output.can_ask() and sys.stdout.isatty()):
        raise UsageError("the board needs a terminal", "in a script, use `sandgate ls --json`")
    # Imported here because Textual is slow to load, and --help does not need it.
    from sandgate.cli.board.app import Board

    board = Board(Context(Home.find(), Reporter()), _run_command)
    signal.signal(signal.SIGHUP, _hang_up)
    error = board.run()
    if error:
        raise error
    raise SystemExit(board.return_code)
