"""The way into a sandbox: join the running one, or launch one. Joining imports little."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sandgate import records
from sandgate.errors import SandboxError, SandgateError, SharingError, UnprovedError, WouldLoseWork
from sandgate.report import Reporter
from sandgate.sandbox import access, control
from sandgate.sandbox.control import Session
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded
    from sandgate.sandbox.launch import Adjust

SETUP_DONE = "setup.json"
LOG = "supervisor.log"


class _Request(NamedTuple):
    agent: str | None
    loaded: Loaded | None
    adjust: Adjust | None
    rescue: bool

    def settings(self, ws: Workspace) -> Loaded:
        from sandgate.config.load import load

        return self.loaded or load(ws.home, ws.original)


def _spawn_supervisor(ws: Workspace) -> socket.socket:
    """In its own session, so that it outlives the terminal. It waits for a plan."""
    ours, theirs = socket.socketpair()
    log = os.open(ws.host / LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    with theirs:
        argv = [sys.executable, "-Pm", "sandgate.sandbox.supervisor"]
        subprocess.Popen(
            argv, stdin=theirs.fileno(), stdout=log, stderr=log, cwd=ws.host, start_new_session=True
        )
    os.close(log)
    return ours


def _run_setup(session: Session, command: str, reporter: Reporter) -> None:
    file = session.ws.host / SETUP_DONE
    if not command or records.read(file).get("command") == command:
        return
    with reporter.progress("Running the setup command"):
        result = session.control.run(["bash", "-c", f"exec >&2\n{command}"], as_user=True)
    if result.code:
        reporter.warn(
            f"`setup` exited with {result.code}, and will run again next time:\n{result.message}"
        )
    else:
        records.write(file, {"command": command})


def _launch_once(
    ws: Workspace, request: _Request, reporter: Reporter, *, moving: bool = False
) -> Session:
    channel = _spawn_supervisor(ws)
    try:
        from sandgate.sandbox import agents
        from sandgate.sandbox.launch import launch

        loaded = request.settings(ws)
        agent = agents.get(loaded.settings, request.agent) if request.agent else None
        adjust, rescue = request.adjust, request.rescue
        session = launch(
            ws, loaded, agent, channel, reporter, adjust=adjust, rescue=rescue, moving=moving
        )
        _run_setup(session, loaded.settings.setup, reporter)
    except BaseException as error:
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
        channel.close()
        if isinstance(error, Exception):
            access.stop(ws)
        raise
    return session


def _launch_safely(ws: Workspace, request: _Request, reporter: Reporter) -> Session:
    """A workspace that cannot be shared safely becomes mirrored, with all that it holds."""
    try:
        return _launch_once(ws, request, reporter)
    except SharingError as error:
        from sandgate.workspace.lifecycle import create

        settings = request.settings(ws).settings
        if isinstance(error, UnprovedError):
            create.announce_mirrored(settings, error.cause, reporter)
        else:
            create.choose_form(settings, error.cause, reporter)
    return _launch_once(ws.reread(), request, reporter, moving=True)


def _launch(ws: Workspace, request: _Request, reporter: Reporter) -> Session:
    try:
        return _launch_safely(ws, request, reporter)
    except WouldLoseWork:  # New `hide` rules need a rebuild, which may only lack a look inside.
        if not _needs_look(ws):
            raise
    with _launch_safely(ws, request._replace(rescue=True), Reporter()) as session:
        session.leave()
    access.stop(ws)
    return _launch_safely(ws.reread(), request, reporter)


def _join(ws: Workspace, reporter: Reporter) -> Session | None:
    if running := control.Control.of(ws):
        control.ping(ws, inside=True)
    if not (sock := control.connect(ws)):
        return None
    session = Session(ws, sock)
    session.on_notice = reporter.warn
    session.tell("join")
    try:
        session.info = session.reply()
    except SandgateError:
        session.close()
        raise
    if session.info.get("left"):  # It was already stopping.
        session.close()
        return None
    if running and running.outdated:
        error = access.outdated(ws)
        reporter.warn(f"{error.cause}; {error.hint}")
    return session


def _enforce_hide(session: Session, hide: list[str], reporter: Reporter, *, rescue: bool) -> None:
    from sandgate.workspace.lifecycle import rebuild

    try:
        with access.locked(session.ws):
            rebuild.apply_hide(session.ws, hide, reporter, running=True)
    except SandgateError as error:
        if not rescue:
            session.close()
            raise
        reporter.warn(error.cause)


def enter(
    ws: Workspace,
    reporter: Reporter,
    agent: str | None = None,
    *,
    loaded: Loaded | None = None,
    adjust: Adjust | None = None,
    rescue: bool = False,
) -> Session:
    """With `agent`, the sandbox has that agent's volume. `loaded` saves reading the settings.

    `rescue` is for the user's shell and our own looks. Those get in even when the sandbox awaits a
    rebuild or a sync hangs, since that is where the cause gets dealt with.
    """
    with access.starting(ws):
        ws, held = ws.reread(), False
        session = _join(ws, reporter)
        if session and agent and (session.info["agent"] != agent or session.info["other_profile"]):
            held = session.info["held"]
            session.close()
            if session.info["commands"]:
                raise SandboxError(
                    f"another command is running in this sandbox, which lacks {agent}'s login",
                    f"wait for it, run `sandgate stop{ws.flag}`, or start beside it with `-w NAME`",
                )
            access.stop(ws)
            session = None
        if not session:
            session = _launch(ws, _Request(agent, loaded, adjust, rescue), reporter)
        elif (hide := session.info["hide"]) is not None:
            _enforce_hide(session, hide, reporter, rescue=rescue)
        if held:
            session.ask("hold")
    for warning in session.info["warnings"]:
        reporter.warn(warning)
    return session


def _needs_look(ws: Workspace) -> bool:
    from sandgate.workspace.sync.syncing import open_agent_repo

    with access.locked(ws) as runner:
        return not runner and open_agent_repo(ws, None).needs_survey()


def visit(
    ws: Workspace, reporter: Reporter, script: str = "", *, loaded: Loaded | None = None
) -> None:
    """Start the sandbox just long enough to run `script`, and for the sync at its end."""
    try:
        with enter(ws, reporter, loaded=loaded, rescue=True) as session:
            if script:
                session.control.run(["sh", "-c", script])
            session.leave()
    except SandgateError as error:
        reporter.warn(f"cannot fetch the agent's latest work: {error.cause}")


def fetch_unsynced(ws: Workspace, reporter: Reporter) -> None:
    """If a mirrored sandbox ended before its last sync, start it for one."""
    if ws.form == "shared" or access.supervised(ws):
        return
    if records.read(ws.host / "sync.json").get("unsynced"):
        from sandgate.workspace import integrity

        integrity.check(ws)
        visit(ws, reporter)


def look_inside(ws: Workspace, reporter: Reporter, *, loaded: Loaded | None = None) -> None:
    """Before anything of the agent's is destroyed, find whatever only a running sandbox shows."""
    if _needs_look(ws):
        visit(ws, reporter, loaded=loaded)
