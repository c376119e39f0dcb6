"""The way into a sandbox: join the one that runs, or have a new supervisor start one."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sandgate.base import logs
from sandgate.base.errors import PolicyRefusal, SandboxError, SandgateError
from sandgate.base.paths import named_policy
from sandgate.base.report import Reporter
from sandgate.sandbox.client import connection, locking, stopping
from sandgate.sandbox.client.session import EndedBeforeAnswer, Session
from sandgate.sandbox.place import AT_ROOT, Place
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace

# These name the files of a login to a cloud, perhaps relative to the command's folder.
_PATH_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
)
_ABANDON_TIMEOUT = 10


def _join_request(reporter: Reporter, *, take_over: bool = False) -> control.Join:
    return control.Join(logs.is_listened_to(), reporter.can_ask(), take_over)


def _join(ws: Workspace, reporter: Reporter, request: control.Join) -> Session | None:
    """Open a session in the running sandbox. None if no sandbox runs, or if it is stopping."""
    # This raises if the sandbox is stuck, or if another version of Sandgate started it.
    connection.Control.of(ws, check_inside=True)
    sock = connection.connect(ws)
    try:
        return Session(ws, sock, reporter, request) if sock else None
    except EndedBeforeAnswer:
        return None


def spawn_supervisor(ws: Workspace, channel: socket.socket) -> subprocess.Popen[bytes]:
    """Start a supervisor's process, which reads its `Start` request from `channel`.

    The process gets a Unix session of its own, so that it outlives the terminal.
    """
    paths = {name: os.environ[name] for name in _PATH_VARIABLES if os.environ.get(name)}
    absolute = {name: os.path.abspath(os.path.expanduser(path)) for name, path in paths.items()}
    log = os.open(ws.paths.supervisor_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        return subprocess.Popen(
            [sys.executable, "-Pm", "sandgate.sandbox.supervisor"],
            stdin=channel.fileno(),
            stdout=log,
            stderr=log,
            cwd=ws.paths.host,
            env={**os.environ, **absolute},
            start_new_session=True,
        )
    finally:
        os.close(log)


def start(
    ws: Workspace,
    reporter: Reporter,
    purpose: Purpose,
    agent: str | None = None,
    place: Place = AT_ROOT,
) -> Session:
    """Have a new supervisor start a sandbox, and return the first session once that runs.

    The caller must hold the start lock.
    """
    lead = ws.read_lead()
    request = control.Start(
        home=(ws.home.config, ws.home.state, ws.home.default_work_dir),
        slug=lead.slug,
        agent=agent,
        purpose=purpose,
        place=place,
        join=_join_request(reporter),
    )
    ours, theirs = socket.socketpair()
    with theirs:
        supervisor = spawn_supervisor(lead, theirs)
    try:
        session = Session(ws, ours, reporter, request)
    except Exception:
        stopping.stop(ws)
        raise
    except BaseException:
        # After Ctrl-C, a supervisor that is still planning sees that the connection has closed, and
        # exits. Wait for that: its build or repair should end before the start lock is released.
        if not connection.is_supervised(ws):
            with logs.ignoring(subprocess.TimeoutExpired):
                supervisor.wait(_ABANDON_TIMEOUT)
        raise
    session.ws = ws.reread()  # A workspace's first start records which engine it uses.
    return session


def _stop_for_other_agent(session: Session, agent: str) -> None:
    ws = session.ws
    session.close()
    if session.info.commands:
        raise SandboxError(
            f"another command is running in this sandbox, which lacks {agent}'s login",
            f"wait for it, run `sandgate stop{ws.flag}`, or start beside it with `-w NAME`",
        )
    stopping.stop(ws)


def _require_same_policy(session: Session) -> None:
    """A sandbox knows only of the policy that the command which started it had."""
    policy = named_policy()
    if policy and policy not in session.info.policies:
        session.close()
        raise PolicyRefusal(
            f"the sandbox was started without the policy {policy}",
            f"run `sandgate stop{session.ws.flag}` first; its work stays",
        )


def _get_ready(session: Session, purpose: Purpose) -> None:
    try:
        session.get_ready(purpose)
    except BaseException:
        session.close()
        raise


def enter(
    ws: Workspace,
    reporter: Reporter,
    purpose: Purpose = Purpose.WORK,
    *,
    agent: str | None = None,
    place: Place = AT_ROOT,
) -> Session:
    """Join or start the sandbox, and return a session once it is ready for `purpose`.

    With `agent`, the sandbox has that agent's volume. An idle sandbox that lacks the volume is
    stopped, and started again with it.
    """
    logs.info(f"the supervisor's log is {ws.sandbox.supervisor_log}")
    stopping.wait_for_background_start(ws, reporter)
    with locking.start_lock(ws):
        ws, was_held = ws.reread(), False
        running = _join(ws, reporter, _join_request(reporter))
        if running and agent and (running.info.agent != agent or running.info.other_profile):
            _stop_for_other_agent(running, agent)
            was_held, running = running.info.held, None
        if running and purpose.needs_setup:
            _require_same_policy(running)
        session = running or start(ws, reporter, purpose, agent, place)
        try:
            _get_ready(session, purpose)
        except SandgateError as error:
            if not running:
                stopping.stop(ws)
            elif isinstance(error, SandboxError):
                error.add_hint(f"run `sandgate stop{ws.flag}` before you try again")
            raise
        if was_held:
            session.ask(control.Hold())
    for warning in session.info.warnings:
        reporter.warn(warning)
    session.folder = place.folder(session.info.start_in)
    return session


def take_over(ws: Workspace, reporter: Reporter) -> Session | None:
    """Take over the session of an interactive agent that still runs, if there is one."""
    session = _join(ws, reporter, _join_request(reporter, take_over=True))
    if session and not session.info.taken_over:
        session.close()
        return None
    return session


@contextmanager
def locked_inside(ws: Workspace, reporter: Reporter) -> Iterator[connection.Control]:
    """Hold the workspace's lock, with its sandbox running.

    This is for changing the agent's files, which only a running sandbox can do.
    """
    with enter(ws, reporter, Purpose.FILES) as session:
        with locking.locked(ws, reporter) as running:
            if not running:
                raise frames.sandbox_ended()
            yield running
        session.leave()
