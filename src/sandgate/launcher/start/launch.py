"""Hands a plan to a new supervisor, and sees the sandbox through to its first session."""

from __future__ import annotations

import pickle
import socket
from contextlib import suppress

from msgspec import Struct, structs

from sandgate import storage
from sandgate.config.load import Loaded, load
from sandgate.config.schema import Settings
from sandgate.errors import SharingError, UnprovedError, WouldLoseWork
from sandgate.launcher import access
from sandgate.launcher.session import Session
from sandgate.launcher.start import planning, services
from sandgate.launcher.start.request import StartRequest, spawn_supervisor
from sandgate.protocol import control
from sandgate.report import Reporter
from sandgate.supervisor.order import Order
from sandgate.workspace.lifecycle import create
from sandgate.workspace.model import HAS_SERVICES, Workspace
from sandgate.workspace.sync.syncing import needs_look_inside


class _SetupDone(Struct):
    command: str = ""


def _settings_for(ws: Workspace, request: StartRequest) -> Loaded:
    return request.loaded or load(ws.home, ws.original)


def _explain_form(session: Session, settings: Settings, reporter: Reporter) -> None:
    ws = session.ws
    if settings.workspace == "shared" and ws.form == "mirrored" and not ws.scratch:
        reason = HAS_SERVICES if settings.services else session.info.unproved
        reporter.warn(
            "the settings ask for a shared workspace, and this one is mirrored; "
            + (reason or f"`sandgate recreate{ws.flag}` changes it, and keeps the work")
        )


def _run_setup(session: Session, command: str, reporter: Reporter) -> None:
    file = session.ws.paths.setup_done
    if not command or storage.read_or_default(file, _SetupDone).command == command:
        return
    with reporter.progress("Running the setup command"):
        result = session.control.run(["bash", "-c", f"exec >&2\n{command}"], as_user=True)
    if result.code:
        reporter.warn(
            f"`setup` exited with {result.code}, and will run again next time:\n{result.message}"
        )
    else:
        storage.write(file, _SetupDone(command))


def _launch_once(
    ws: Workspace,
    request: StartRequest,
    channel: socket.socket,
    reporter: Reporter,
    *,
    moving: bool = False,
) -> Session:
    try:
        loaded = _settings_for(ws, request)
        plan = planning.make_plan(ws, loaded, request, reporter, moving=moving)
        order = Order(ws.paths, plan.backend, plan.spec, pickle.dumps(plan))
        with suppress(OSError):  # Joining says so, if the supervisor has died.
            channel.sendall(control.with_length(pickle.dumps(order)))
        session = Session(plan.ws, channel, reporter)
        if not moving:
            _explain_form(session, loaded.settings, reporter)
        if plan.services:
            with reporter.progress(f"Starting {', '.join(loaded.settings.services)}"):
                services.start(plan, session.control)
        _run_setup(session, loaded.settings.setup, reporter)
    except BaseException as error:
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
        channel.close()
        if isinstance(error, Exception):
            access.stop(ws)
        raise
    return session


def _launch_in_safe_form(
    ws: Workspace, request: StartRequest, channel: socket.socket, reporter: Reporter
) -> Session:
    """A workspace that cannot be shared safely becomes mirrored, with all that it holds."""
    try:
        return _launch_once(ws, request, channel, reporter)
    except UnprovedError as error:
        create.announce_mirrored(_settings_for(ws, request).settings, error.cause, reporter)
    except SharingError as error:
        create.choose_form(_settings_for(ws, request).settings, error.cause, reporter)
    return _launch_once(ws.reread(), request, spawn_supervisor(ws), reporter, moving=True)


def launch(
    ws: Workspace, request: StartRequest, channel: socket.socket, reporter: Reporter
) -> Session:
    """`channel` leads to a supervisor that awaits its plan. Callers hold the start lock."""
    try:
        return _launch_in_safe_form(ws, request, channel, reporter)
    except WouldLoseWork:  # New `hide` rules need a rebuild, which may only lack a look inside.
        with access.locked(ws) as runner:
            if not needs_look_inside(ws, runner):
                raise
    look = structs.replace(request, rescue=True)
    with _launch_in_safe_form(ws, look, spawn_supervisor(ws), Reporter()) as session:
        session.leave()
    access.stop(ws)
    return _launch_in_safe_form(ws.reread(), request, spawn_supervisor(ws), reporter)
