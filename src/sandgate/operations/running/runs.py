"""Follows an agent's run, joins its screen, and sums it up."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError, TimedOut
from sandgate.base.text import list_briefly, plain_output
from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.operations.context import Context
from sandgate.sandbox.client import entry, locking, stopping, terminal
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.client.session import SUPERVISOR_DIED, Session
from sandgate.sandbox.protocol import agenda, runs
from sandgate.sandbox.protocol.runs import AgentRun, Ending
from sandgate.sandbox.protocol.steps import Step, step_log
from sandgate.workspace import stamps
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.sync.syncing import sync

_RECENT_BYTES = 1 << 15  # How much of a log's end counts as recent.


class WorkLeft(Struct):
    """The commits and uncommitted files that a run has left, with any warnings about them."""

    ws: Workspace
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


def live(ws: Workspace) -> AgentRun | None:
    return runs.live(ws.paths)


def is_live(ws: Workspace) -> bool:
    """Whether the agent runs, or has a further turn or a check to come."""
    # A turn may begin between the first two looks, and whatever began it may then have let go.
    return bool(live(ws) or agenda.is_followed(ws.paths) or live(ws))


def is_left_hanging(ws: Workspace) -> bool:
    """Whether the process that followed the agenda was killed before its end, as by a reboot."""
    return agenda.read(ws.paths).has_more and not agenda.is_followed(ws.paths)


def has_other_agent(ws: Workspace) -> bool:
    """For a start that has entered the sandbox, and may have a placeholder record of its own."""
    run = live(ws)
    return bool(run and not run.is_starting)


def refuse_if_busy(ws: Workspace) -> None:
    other = runs.resumable(ws.paths)
    if other and is_live(ws):
        raise runs.already_running(other, ws.flag)


def wait(ws: Workspace) -> AgentRun:
    while is_live(ws):
        time.sleep(0.1)
    run = latest(ws)
    if not run.finished:
        run.finished, run.exit_code = time.time(), SANDBOX_FAILED_EXIT
        run.ended = Ending(SUPERVISOR_DIED)
    return run


def running(context: Context) -> list[Workspace]:
    """The project's workspaces in which an agent is running."""
    found = list(filter(is_live, context.project_workspaces()))
    if not found:
        raise SandgateError(
            "no agent is running in this project",
            "name the workspaces with -w, or see `sandgate ls`",
        )
    return found


def wait_for_any(workspaces: Sequence[Workspace], deadline: float = math.inf) -> Workspace:
    """Wait until a workspace's run has ended, and return it. If several have, return the first.

    `deadline` is a value of `time.monotonic`.
    """
    while True:
        for ws in workspaces:
            if not is_live(ws):
                return ws
        if time.monotonic() > deadline:
            raise TimedOut(
                f"the agent in {list_briefly([ws.name for ws in workspaces])} is still running",
                f"wait again, or end it with `sandgate stop{workspaces[0].flag}`",
            )
        time.sleep(0.1)


def steps(ws: Workspace, *, follow: bool) -> Iterator[Step]:
    """The latest agent's reported steps. They come from the sandbox, so are untrusted."""
    while_live = iter(lambda: is_live(ws), False)
    return step_log(ws.paths).read(while_live if follow else None)


def output(ws: Workspace, *, follow: bool, start: int = 0) -> Iterator[bytes]:
    """What the latest agent has printed. It comes from the sandbox, so is untrusted."""
    while_live = iter(lambda: is_live(ws), False)
    for chunk in runs.detached_output(ws.paths).chunks(while_live if follow else None):
        yield chunk[start:]
        start = max(0, start - len(chunk))


def stamp_of_output(ws: Workspace) -> object:
    return [stamps.of_file(file) for file in (ws.paths.steps, ws.paths.agent_output, ws.paths.run)]


def recent_steps(ws: Workspace) -> list[Step]:
    return step_log(ws.paths).tail(_RECENT_BYTES)


def recent_output(ws: Workspace) -> str:
    """The end of the latest agent's output, or its screen, as plain text."""
    kept = runs.detached_output(ws.paths).tail(_RECENT_BYTES).decode(errors="replace")
    return plain_output(screen(ws) or kept)


def screen(ws: Workspace) -> str | None:
    """The text on the agent's screen, if it has one now."""
    run = live(ws)
    running = Control.of(ws) if run and run.interactive and not run.is_starting else None
    return running.screen_text() if running else None


def on_terminal(
    session: Session, run: AgentRun, argv: Sequence[str], stdout: int = 1
) -> AgentRun | None:
    """Give the user's terminal to the session's agent.

    Returns the finished run, or None if the user has left the agent running.
    """

    def keep(output: bytes) -> None:
        with logs.ignoring(OSError):  # A full disk must not stop the agent.
            runs.detached_output(session.ws.paths).append(output)

    code = terminal.run(
        session,
        argv,
        headless=not run.interactive,
        stdout=stdout,
        lasting=run.interactive,
        output=terminal.Output.TEXT,
        image_paste=session.info.image_paste,
        copy_output=None if run.interactive else keep,
    )
    outcome = session.leave(code)
    if session.goes_on:
        return None
    return structs.replace(run, **structs.asdict(outcome), finished=time.time(), exit_code=code)


def attach(context: Context, ws: Workspace) -> AgentRun | None:
    """Show the user a running agent's screen.

    Returns the finished run, or None if the user has left the agent running.
    """
    if (run := live(ws)) and run.in_editor:
        raise SandgateError(
            f"{run.agent} runs in your editor", f"try `sandgate logs{ws.flag} --steps`"
        )
    if not terminal.interactive():
        raise SandgateError("the agent's screen needs a terminal", f"try `sandgate logs{ws.flag}`")
    stopping.wait_for_background_start(ws, context.reporter)
    run = live(ws)
    taken = entry.take_over(ws, context.reporter)
    if taken:
        with taken:
            assert taken.info.taken_over
            context.reporter.note("Ctrl-] leaves the agent running")
            return on_terminal(taken, taken.info.taken_over, ())
    if run and live(ws) and not run.awaits_attach:
        raise SandgateError(f"{run.agent} runs here with no terminal", "use --detach next time")
    return wait(ws)


def _work_in(context: Context, ws: Workspace, start: str | None) -> WorkLeft:
    try:
        with locking.locked(ws, context.reporter) as running:
            repo = sync(ws, running, thorough=True)
            head = repo.state.waiting_tip or repo.git.resolve("HEAD")
            before = [*([start] if start else []), *TransferHistory.load(ws).seen]
            commits = objects.commits(repo.git, [head], before) if head else []
            found = unsaved.find(repo)
            return WorkLeft(ws, commits, found.files, status.warnings(repo, found))
    except SandgateError as error:
        return WorkLeft(ws, warnings=[error.summary])


def work_of(context: Context, ws: Workspace, run: AgentRun) -> list[WorkLeft]:
    """The work in each of the sandbox's repositories."""
    members = ws.reread().read_members() if run.member_heads else []
    return [
        _work_in(context, ws, run.head),
        *(_work_in(context, each, run.member_heads.get(each.slug)) for each in members),
    ]
