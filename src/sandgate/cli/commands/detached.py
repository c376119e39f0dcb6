"""`attach`, `wait` and `logs`: follow an agent that runs in the background."""

from __future__ import annotations

import math
import time
from typing import Annotated

import typer

from sandgate.base.errors import SandgateError, UsageError, parse_argument
from sandgate.base.text import printable
from sandgate.base.units import parse_duration
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, WorkspacesOption, context
from sandgate.cli.output import say
from sandgate.cli.show_run import exit_after_agent, print_output, sum_up_and_exit, summarize
from sandgate.operations.context import Context
from sandgate.operations.running import runs
from sandgate.workspace.model import Workspace


def _wait_for_any(here: Context, chosen: list[Workspace], deadline: float) -> Workspace:
    """Wait until one is done. An agenda whose process was killed is taken up again first."""
    while True:
        for ws in filter(runs.is_left_hanging, chosen):
            from sandgate.operations.running import turns  # It is slow to load, and seldom needed.

            turns.take_up_again(here, ws)
        ended = runs.wait_for_any(chosen, deadline)
        if not runs.is_left_hanging(ended):
            return ended


def _wait_for_all(
    here: Context, chosen: list[Workspace], deadline: float, *, as_json: bool
) -> None:
    ended = (_wait_for_any(here, [ws], deadline) for ws in chosen)
    summaries = [summarize(ws, runs.wait(ws), as_json=as_json, named=True) for ws in ended]
    if as_json:
        output.show_json({"runs": summaries})
    raise typer.Exit(next(filter(None, (summary["exit_code"] for summary in summaries)), 0))


def wait_command(
    workspace: WorkspacesOption = None,
    first: Annotated[
        bool, typer.Option("--any", help="Only for the first to end: of those named, or running.")
    ] = False,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Give up after this long, with 124. The agent goes on."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for the agent to end, sum its run up, and return its exit code.

    This also waits for the turns that `tell` and `--until` add. For several workspaces, the code is
    the first that is not 0.

    \b
    Examples:
      sandgate wait -w fix-login --json
      sandgate wait -w fix-login -w docs
      sandgate wait --any
    """
    seconds = math.inf if timeout is None else parse_argument(parse_duration, timeout)
    here, deadline = context(), time.monotonic() + seconds
    chosen = [here.workspace(name) for name in workspace or ()]
    chosen = chosen or (runs.running(here) if first else [here.workspace(None)])
    for ws in chosen:
        # Raises if a workspace has no run. Checking them all first reports a wrong name at once,
        # rather than after the first agent has ended.
        runs.latest(ws)
    if len(chosen) > 1 and not first:
        _wait_for_all(here, chosen, deadline, as_json=as_json)
    ws = _wait_for_any(here, chosen, deadline)
    sum_up_and_exit(ws, runs.wait(ws), as_json=as_json, named=first)


def _print_steps(ws: Workspace, *, follow: bool, as_json: bool) -> None:
    run = runs.latest(ws)
    if not run.activity:
        raise SandgateError(f"{run.agent} has reported no steps", f"see `sandgate logs{ws.flag}`")
    for step in runs.steps(ws, follow=follow):
        if as_json:
            output.show_json({"at": step.time, "kind": step.kind, "text": step.text}, line=True)
        else:
            print(step, flush=True)


def logs_command(
    workspace: WorkspaceOption = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Until it ends.")] = False,
    steps: Annotated[
        bool, typer.Option("--steps", help="Show its prompts, tool calls and answers instead.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="With --steps: print each as a line of JSON.")
    ] = False,
) -> None:
    """Show what the latest agent has printed, or its steps.

    Example: sandgate logs -w fix-login --steps --follow
    """
    if as_json and not steps:
        raise UsageError("only the steps can be JSON", "add --steps")
    ws = context().workspace(workspace)
    if steps:
        _print_steps(ws, follow=follow, as_json=as_json)
        return
    if runs.latest(ws).in_editor:
        raise SandgateError("the latest run's output went to your editor", "add --steps")
    live = runs.live(ws)
    if live and live.activity and not live.interactive:
        say(
            f"Some agents print only at their end; `sandgate logs{ws.flag} --steps` shows each step."
        )
    screen = runs.screen(ws)
    if screen is not None:
        print(printable(screen, keep="\n\t"))
    if screen is None or follow:
        print_output(ws, follow=follow)


def attach_command(workspace: WorkspaceOption = None) -> None:
    """Join a running agent: its screen, or the output of a detached headless one.

    Ctrl-] leaves a screen, and Ctrl-C leaves the output. The agent goes on.

    Example: sandgate attach -w fix-login
    """
    here = context()
    ws = here.workspace(workspace)
    run, is_live = runs.latest(ws), runs.is_live(ws)
    if run.interactive and (is_live or not run.detached):
        exit_after_agent(ws, run.agent, runs.attach(here, ws), as_json=False)
    if not run.detached:
        raise SandgateError("the agent here was not started with --detach")
    if is_live:
        say(f"Following {run.agent}. Ctrl-C leaves it running.")
    print_output(ws, follow=True)
    sum_up_and_exit(ws, runs.wait(ws), as_json=False)
