"""The way into a sandbox: join the running one, or launch one. Joining imports little."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from sandgate import records
from sandgate.errors import SandboxError, SandgateError, SharingError
from sandgate.report import Reporter
from sandgate.sandbox import access, control
from sandgate.sandbox.control import Session
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded
    from sandgate.sandbox.launch import Adjust

SETUP_DONE = "setup.json"
LOG = "supervisor.log"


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


def _launch(
    ws: Workspace,
    agent: str | None,
    reporter: Reporter,
    loaded: Loaded | None,
    adjust: Adjust | None,
) -> Session:
    channel = _spawn_supervisor(ws)
    try:
        from sandgate.config.load import load
        from sandgate.sandbox import agents
        from sandgate.sandbox.launch import launch

        loaded = loaded or load(ws.home, ws.original)
        chosen = agents.get(loaded.settings, agent) if agent else None
        session = launch(ws, loaded, chosen, channel, reporter, adjust)
        _run_setup(session, loaded.settings.setup, reporter)
    except BaseException as error:
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
        channel.close()
        if isinstance(error, Exception):
            access.stop(ws)
        if not isinstance(error, SharingError) or not loaded:
            raise
        from sandgate.workspace import create, rebuild

        form = create.choose_form(loaded.settings.workspace, error.cause, reporter)
        with access.locked(ws):
            ws = rebuild.recreate(ws.reread(), form, reporter, discard=False)
        return _launch(ws, agent, reporter, loaded, adjust)
    return session


def _join(ws: Workspace, reporter: Reporter) -> Session | None:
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
    return session


def enter(
    ws: Workspace,
    reporter: Reporter,
    agent: str | None = None,
    *,
    loaded: Loaded | None = None,
    adjust: Adjust | None = None,
) -> Session:
    """With `agent`, the sandbox has that agent's volume. `loaded` saves reading the settings."""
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
            session = _launch(ws, agent, reporter, loaded, adjust)
        elif (hide := session.info["hide"]) is not None:
            from sandgate.workspace import rebuild

            try:
                with access.locked(ws):
                    rebuild.apply_hide(ws, hide, reporter, running=True)
            except SandgateError:
                session.close()
                raise
        if held:
            session.ask("hold")
    for warning in session.info["warnings"]:
        reporter.warn(warning)
    return session


def fetch_unsynced(ws: Workspace, reporter: Reporter) -> None:
    """If a mirrored sandbox ended before its last sync, start it just long enough for one."""
    if ws.form == "shared" or access.supervised(ws):
        return
    if not records.read(ws.host / "sync.json").get("unsynced"):
        return
    try:
        with enter(ws, reporter) as session:
            session.leave()
    except SandgateError as error:
        reporter.warn(f"cannot fetch the agent's latest work: {error.cause}")
