"""Follows an agent's run, joins its screen, and sums it up."""

from __future__ import annotations

import time
from collections.abc import Iterator

from msgspec import Struct

from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.launcher import access, entry, terminal
from sandgate.launcher.client import Control
from sandgate.operations.context import Context
from sandgate.protocol import runs
from sandgate.protocol.runs import AgentRun, Ending
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.sync.syncing import sync

_TMUX = "tmux -u -L sandgate"
# Exits with 0 if the agent is still running when the user leaves.
_ATTACH = f"""
for _ in 1 2 3 4 5 6 7 8 9; do {_TMUX} has-session 2>/dev/null && break; sleep 0.3; done
{_TMUX} attach \\; display-message -d 3000 'Ctrl-] leaves the agent running'
{_TMUX} has-session 2>/dev/null
"""


class Work(Struct):
    """What a run has left."""

    commits: list[Commit] = []
    uncommitted: list[str] = []
    warnings: list[str] = []


def latest(ws: Workspace) -> AgentRun:
    run = runs.latest(ws.paths)
    if not run:
        raise SandgateError(
            "no agent has run in this workspace", "start one with `agent-start --detach`"
        )
    return run


def is_live(ws: Workspace) -> bool:
    return runs.is_live(ws.paths, latest(ws))


def wait(ws: Workspace) -> AgentRun:
    while is_live(ws):
        time.sleep(0.1)
    run = latest(ws)
    if not run.finished:
        run.finished, run.exit_code = time.time(), SANDBOX_FAILED_EXIT
        run.ended = Ending("the sandbox's supervisor died")
    return run


def output(ws: Workspace, *, follow: bool) -> Iterator[bytes]:
    """What the latest detached agent has printed. It is the sandbox's text."""
    while_live = iter(lambda: is_live(ws), False)
    return runs.detached_output(ws.paths).chunks(while_live if follow else None)


def screen(ws: Workspace) -> str | None:
    """The text on a detached agent's screen, if it has one now."""
    running = Control.of(ws) if latest(ws).interactive and is_live(ws) else None
    if not running:
        return None
    result = running.run([*_TMUX.split(), "capture-pane", "-pJ", "-S", "-"], limit=1 << 24)
    return result.out.decode(errors="replace").rstrip()


def attach(context: Context, ws: Workspace) -> bool:
    """Gives the user the agent's screen. Returns whether the agent runs on afterwards."""
    if not terminal.interactive():
        raise SandgateError("the agent's screen needs a terminal", f"try `sandgate logs{ws.flag}`")
    with entry.enter(ws, context.reporter) as session:
        code = terminal.run(session, ["sh", "-c", _ATTACH])
        session.leave(code)
    return code == 0


def work_of(context: Context, ws: Workspace, run: AgentRun) -> Work:
    try:
        with access.locked(ws, context.reporter) as running:
            repo = sync(ws, running, thorough=True)
            head = repo.state.busy_tip or repo.git.resolve("HEAD")
            before = [*([run.head] if run.head else []), *TransferHistory(ws).seen]
            commits = objects.commits(repo.git, [head], before) if head else []
            found = unsaved.find(repo)
            return Work(commits, found.files, status.warnings(repo, found))
    except SandgateError as error:
        return Work(warnings=[error.summary])
