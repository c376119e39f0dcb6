"""The summary of an agent's run: its exit code, its work, the hosts refused, and its usage."""

from __future__ import annotations

import codecs
from typing import NoReturn, TextIO

import typer

from sandgate.base.serialization import Json
from sandgate.base.text import count, list_briefly, plain_output, printable
from sandgate.base.units import show_duration
from sandgate.cli import output, show_ports
from sandgate.cli.options import context
from sandgate.cli.output import console, say
from sandgate.cli.show_commits import commit_json, commit_lines
from sandgate.cli.show_ending import about_check, about_packages, explain
from sandgate.operations.running import runs
from sandgate.operations.running.runs import WorkLeft
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.workspace.model import Workspace


def print_output(ws: Workspace, *, follow: bool, start: int = 0, to: TextIO | None = None) -> None:
    """Print what a detached agent has printed, as plain text."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for chunk in runs.output(ws, follow=follow, start=start):
        print(plain_output(decoder.decode(chunk)), end="", file=to, flush=True)


def _uncommitted(work: list[WorkLeft]) -> list[str]:
    return [each.ws.prefix + path for each in work for path in each.uncommitted]


def _warnings(work: list[WorkLeft]) -> list[str]:
    return [each.ws.named(warning) for each in work for warning in each.warnings]


def _show_work(ws: Workspace, run: AgentRun, work: list[WorkLeft]) -> None:
    own, *members = work
    rows = [("Commits", commit_lines(own.commits) or "none")]
    rows += (
        (f"In {printable(m.ws.original.name)}", commit_lines(m.commits) or "none") for m in members
    )
    rows.append(("Check", about_check(run.until)))
    if uncommitted := _uncommitted(work):
        files = count(len(uncommitted), "file")
        rows.append(("Uncommitted", f"{files}: {list_briefly(uncommitted)}"))
    if run.refused:
        rows.append(("Refused", f"{list_briefly(run.refused)} (see `sandgate requests`)"))
    rows.append(("Unreachable", list_briefly(run.failed)))
    rows.append(("Tried", show_ports.wanted_from_host(run.wanted_from_host, ws.flag)))
    rows.append(("Served on", show_ports.served(run.served, ws.flag)))
    rows.append(("Installed", about_packages(run.packages)))
    rows.append(("Usage", str(run.usage) if run.usage.tokens else ""))
    if uncommitted or any(each.commits for each in work):
        rows.append(
            ("Next", f"`sandgate diff{ws.flag}` to review, `agent-push{ws.flag}` to take it")
        )
    output.fields(rows, say)
    for warning in _warnings(work):
        console.warn(warning)


def _failure_json(run: AgentRun) -> Json:
    """Why Sandgate has ended the run, if it has. An agent's own failure is only its exit code."""
    if not run.ended:
        return {}
    code = "check_failed" if run.until and not run.until.passed else run.ended.error_code
    return {"error": {"code": code, "message": run.ended.cause, "hint": run.ended.hint}}


def summarize(ws: Workspace, run: AgentRun, *, as_json: bool, named: bool = False) -> Json:
    """Return a finished run's summary as JSON. Unless `as_json` is set, also show it as text."""
    assert run.finished
    code, seconds = explain(run, run.exit_code), run.finished - run.started
    work = runs.work_of(context(), ws, run)
    if not as_json:
        who = f"In '{ws.name}', {run.agent}" if named else run.agent
        say()
        ended = "finished" if run.until else f"exited with {code}"
        say(f"{who} {ended} after {show_duration(seconds)}.", style="bold")
        _show_work(ws, run, work)
    return {
        "workspace": ws.name,
        "agent": run.agent,
        "exit_code": code,
        "seconds": round(seconds, 2),
        "commits": [
            commit_json(commit) | ({"project": each.ws.original.name} if work[1:] else {})
            for each in work
            for commit in each.commits
        ],
        "uncommitted": _uncommitted(work),
        "hosts_reached": run.reached,
        "hosts_refused": run.refused,
        "hosts_failed": run.failed,
        "listening": run.served,
        "wanted_from_host": run.wanted_from_host,
        "packages": run.packages,
        "usage": run.usage,
        "until": run.until,
        "warnings": _warnings(work),
        **_failure_json(run),
    }


def sum_up_and_exit(
    ws: Workspace, run: AgentRun, *, as_json: bool, named: bool = False
) -> NoReturn:
    summary = summarize(ws, run, as_json=as_json, named=named)
    if as_json:
        output.show_json(summary)
    raise typer.Exit(summary["exit_code"])


def exit_after_agent(ws: Workspace, agent: str, run: AgentRun | None, *, as_json: bool) -> NoReturn:
    """End a command that gave an agent the terminal. `run` is None if the agent still runs."""
    if run:
        sum_up_and_exit(ws, run, as_json=as_json)
    say()
    say(f"{agent} is still running. `sandgate attach{ws.flag}` returns to it, and `stop` ends it.")
    if as_json:
        output.show_json({"workspace": ws.name, "agent": agent, "path": ws.clone})
    raise typer.Exit
