"""The way into a sandbox: join the running one, or launch one.

Joining is the commonest thing that Sandgate does, so the code that launches is loaded only then.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sandgate import logs
from sandgate.errors import SandboxError
from sandgate.launcher import access, client
from sandgate.launcher.place import AT_ROOT, Place
from sandgate.launcher.session import SandboxLeft, Session
from sandgate.launcher.start.request import StartRequest, spawn_supervisor
from sandgate.protocol import frames
from sandgate.protocol.control import EVERY_STEP, NO_STEP, Hold
from sandgate.report import Reporter
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded


def _join(ws: Workspace, reporter: Reporter, *, take_over: bool = False) -> Session | None:
    client.Control.of(ws, check_inside=True)  # It must answer, and be of this version.
    sock = client.connect(ws)
    try:
        return Session(ws, sock, reporter, take_over=take_over) if sock else None
    except SandboxLeft:  # It was already stopping.
        return None


def _launch(ws: Workspace, request: StartRequest, reporter: Reporter) -> Session:
    channel = spawn_supervisor(ws)  # It loads while this process does.
    from sandgate.launcher.start import launch

    return launch.launch(ws, request, channel, reporter)


def _stop_for_other_agent(session: Session, agent: str) -> None:
    ws = session.ws
    session.close()
    if session.info.commands:
        raise SandboxError(
            f"another command is running in this sandbox, which lacks {agent}'s login",
            f"wait for it, run `sandgate stop{ws.flag}`, or start beside it with `-w NAME`",
        )
    access.stop(ws)


def _bring_up_to_date(session: Session, request: StartRequest, reporter: Reporter) -> None:
    """For a sandbox that was running already. It seldom needs anything."""
    ws, info = session.ws, session.info
    if info.new_hide is not None:
        from sandgate.launcher.start import preflight

        preflight.follow_hide(session, info.new_hide, reporter, rescue=request.rescue)
    if request.steps.intersection(info.steps_left):
        from sandgate.config.load import load
        from sandgate.launcher.start import readiness

        try:
            readiness.complete(
                session, request.loaded or load(ws.home, ws.original), request, reporter
            )
        except SandboxError as error:
            session.close()
            error.add_hint(f"run `sandgate stop{ws.flag}` before you try again")
            raise


def enter(
    ws: Workspace,
    reporter: Reporter,
    agent: str | None = None,
    *,
    loaded: Loaded | None = None,
    rescue: bool = False,
    only_looking: bool = False,
    place: Place = AT_ROOT,
    steps: frozenset[str] = EVERY_STEP,
    runs_agent: bool = True,
) -> Session:
    """With `agent`, the sandbox has that agent's volume. `loaded` saves reading the settings.

    `rescue` is for the user's shell and our own looks. Those get in even when the sandbox awaits a
    rebuild or a sync hangs, since that is where the cause gets dealt with. `steps` are those of
    a start that this command needs.
    """
    logs.info(f"the supervisor's log is {ws.paths.supervisor_log}")
    access.wait_for_background_start(ws, reporter)
    with access.starting(ws):
        ws, hold_again = ws.reread(), False
        session = _join(ws, reporter)
        if session and agent and (session.info.agent != agent or session.info.other_profile):
            _stop_for_other_agent(session, agent)
            hold_again = session.info.held
            session = None
        request = StartRequest(agent, loaded, rescue, only_looking, place, steps, runs_agent)
        if session:
            _bring_up_to_date(session, request, reporter)
        else:
            session = _launch(ws, request, reporter)
        if hold_again:
            session.ask(Hold())
    for warning in session.info.warnings:
        reporter.warn(warning)
    session.folder = place.folder(session.info.start_in)
    return session


def take_over(ws: Workspace, reporter: Reporter) -> Session | None:
    """The session of an agent that was started on a terminal, and still runs."""
    session = _join(ws, reporter, take_over=True)
    if session and not session.info.taken_over:
        session.close()
        return None
    return session


@contextmanager
def locked_inside(ws: Workspace, reporter: Reporter) -> Iterator[client.Control]:
    """The workspace's lock and a running sandbox, since only that can change the agent's files."""
    with enter(ws, reporter, steps=NO_STEP) as session:
        with access.locked(ws, reporter) as running:
            if not running:
                raise frames.sandbox_ended()
            yield running
        session.leave()
