"""attach, wait and logs."""

from __future__ import annotations

import codecs
import re
import sys
from typing import Annotated

import typer

from sandgate.cli.options import AsJson, Which, context
from sandgate.cli.output import say
from sandgate.cli.show_run import end_visit, sum_up_and_exit
from sandgate.errors import SandgateError
from sandgate.operations.sandbox import runs
from sandgate.text import printable
from sandgate.workspace.model import Workspace

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)")


def _print_output(ws: Workspace, *, follow: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for chunk in runs.output(ws, follow=follow):
        sys.stdout.write(printable(_COLOUR.sub("", decoder.decode(chunk)), keep="\n\t"))
        sys.stdout.flush()


def wait_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """Wait for the agent to end, sum its run up, and return its exit code.

    Example: sandgate wait -w fix-login --json
    """
    ws = context().workspace(workspace)
    sum_up_and_exit(ws, runs.wait(ws), as_json=as_json)


def logs_command(
    workspace: Which = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Until it ends.")] = False,
) -> None:
    """Show what the latest detached agent has printed.

    Example: sandgate logs -w fix-login --follow
    """
    ws = context().workspace(workspace)
    if not runs.latest(ws).detached:
        hint = (
            f"`sandgate attach{ws.flag}` shows its screen" if runs.is_live(ws) else "use --detach"
        )
        raise SandgateError("the latest run had your terminal, so nothing was kept", hint)
    screen = runs.screen(ws)
    if screen is not None:
        print(printable(screen, keep="\n\t"))
    if screen is None or follow:
        _print_output(ws, follow=follow)


def attach_command(workspace: Which = None) -> None:
    """Join a running agent: its screen, or the output of a detached headless one.

    Ctrl-] leaves a screen, and Ctrl-C leaves the output. The agent goes on.

    Example: sandgate attach -w fix-login
    """
    here = context()
    ws = here.workspace(workspace)
    run, is_live = runs.latest(ws), runs.is_live(ws)
    if run.interactive and (is_live or not run.detached):
        end_visit(ws, run.agent, runs.attach(here, ws), as_json=False)
    if not run.detached:
        raise SandgateError("the agent here was not started with --detach")
    if is_live:
        say(f"Following {run.agent}. Ctrl-C leaves it running.")
    _print_output(ws, follow=True)
    sum_up_and_exit(ws, runs.wait(ws), as_json=False)
