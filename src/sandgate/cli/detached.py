"""attach, wait and logs."""

import codecs
import re
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from sandgate import records
from sandgate.cli import context, inside, summary
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.records import Json
from sandgate.sandbox import entry, runs, terminal
from sandgate.sandbox.control import Control
from sandgate.text import printable
from sandgate.workspace.model import Workspace

_TMUX = ("tmux", "-u", "-L", "sandgate")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)")


def _latest(ws: Workspace) -> Json:
    if run := records.read(runs.record_file(ws)):
        return run
    raise SandgateError(
        "no agent has run in this workspace", "start one with `agent-start --detach`"
    )


def _while_running(ws: Workspace) -> Iterator[bool]:
    while runs.is_live(ws, _latest(ws)):
        yield True


def _finish(ws: Workspace, *, as_json: bool) -> int:
    for _ in _while_running(ws):
        time.sleep(0.1)
    run = _latest(ws)
    if not run["finished"]:
        ended = {"cause": "the sandbox's supervisor died", "hint": "", "code": SANDBOX_FAILED_EXIT}
        run |= {"finished": time.time(), "exit_code": SANDBOX_FAILED_EXIT, "ended": ended}
    code = inside.explain(run, run["exit_code"])
    summary.show(ws, run, as_json=as_json)
    return code


def _print_output(ws: Workspace, *, follow: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for chunk in runs.output_file(ws).chunks(_while_running(ws) if follow else None):
        sys.stdout.write(printable(_COLOUR.sub("", decoder.decode(chunk)), keep="\n\t"))
        sys.stdout.flush()


def wait_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """Wait for the agent to end, sum its run up, and return its exit code.

    Example: sandgate wait -w fix-login --json
    """
    raise typer.Exit(_finish(context.current(workspace), as_json=as_json))


def logs_command(
    workspace: Which = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Until it ends.")] = False,
) -> None:
    """Show what the latest detached agent has printed.

    Example: sandgate logs -w fix-login --follow
    """
    ws = context.current(workspace)
    run = _latest(ws)
    if not run["detached"]:
        raise SandgateError("the latest run had your terminal, so nothing was kept", "use --detach")
    if run["interactive"] and runs.is_live(ws, run) and (control := Control.of(ws)):
        screen = control.run([*_TMUX, "capture-pane", "-pJ", "-S", "-"], limit=1 << 24).out
        print(printable(screen.decode(errors="replace").rstrip(), keep="\n\t"))
        if not follow:
            return
    _print_output(ws, follow=follow)


def attach_command(workspace: Which = None) -> None:
    """Join a detached agent: its screen, or the output of a headless one.

    Ctrl-] leaves a screen, and Ctrl-C leaves the output. The agent goes on.

    Example: sandgate attach -w fix-login
    """
    ws = context.current(workspace)
    run = _latest(ws)
    if not run["detached"]:
        raise SandgateError("the agent here was not started with --detach")
    if not (run["interactive"] and runs.is_live(ws, run)):
        if runs.is_live(ws, run):
            say(f"Following {run['agent']}. Ctrl-C leaves it running.")
        _print_output(ws, follow=True)
        raise typer.Exit(_finish(ws, as_json=False))
    if not terminal.interactive():
        raise SandgateError("the agent's screen needs a terminal", f"try `sandgate logs{ws.flag}`")
    tmux = " ".join(_TMUX)
    script = (
        f"for _ in 1 2 3 4 5 6 7 8 9; do {tmux} has-session 2>/dev/null && break; sleep 0.3; done;"
        f" {tmux} attach \\; display-message -d 3000 'Ctrl-] leaves the agent running';"
        f" {tmux} has-session 2>/dev/null"
    )
    with entry.enter(ws, console) as session:
        code = terminal.run(session, ["sh", "-c", script])
        session.leave(code)
    if code != 0:
        raise typer.Exit(_finish(ws, as_json=False))
    say(f"{run['agent']} is still running.")
