"""Hands a plan to a new supervisor, and sees the sandbox through to its first session."""

from __future__ import annotations

import pickle
import socket
from contextlib import suppress

from msgspec import structs

from sandgate.config.load import Loaded, load
from sandgate.errors import VolumesClosedError, WouldLoseWork
from sandgate.launcher import access
from sandgate.launcher.session import Session
from sandgate.launcher.start import agent_storage, planning, readiness
from sandgate.launcher.start.request import StartRequest, spawn_supervisor
from sandgate.protocol import control
from sandgate.report import Reporter
from sandgate.supervisor.order import Order
from sandgate.workspace.model import Workspace


def _settings_for(ws: Workspace, request: StartRequest) -> Loaded:
    return request.loaded or load(ws.home, ws.original)


def _launch_once(
    ws: Workspace, request: StartRequest, channel: socket.socket, reporter: Reporter
) -> Session:
    try:
        loaded = _settings_for(ws, request)
        plan = planning.make_plan(ws, loaded, request, reporter)
        if ws.paths.engine_running.exists():  # Its supervisor was killed.
            plan.hand_over_volumes(only_own=True)
            ws.paths.engine_running.unlink()
        agent_storage.take_share(plan, reporter)
        order = Order(ws.paths, plan.backend, plan.spec, pickle.dumps(plan))
        with suppress(OSError):  # Joining says so, if the supervisor has died.
            channel.sendall(control.with_length(pickle.dumps(order)))
        session = Session(plan.ws, channel, reporter)
        readiness.complete(session, loaded, request, reporter)
    except BaseException as error:
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
        channel.close()
        if isinstance(error, Exception):
            access.stop(ws)
        raise
    return session


def _launch_with_own_volumes(
    ws: Workspace, request: StartRequest, channel: socket.socket, reporter: Reporter
) -> Session:
    """A volume may have been filled when the sandbox ran as another user."""
    with suppress(VolumesClosedError):
        return _launch_once(ws, request, channel, reporter)
    plan = planning.make_plan(ws.reread(), _settings_for(ws, request), request, reporter)
    with reporter.progress(f"Giving the sandbox's volumes to user {plan.spec.user[0]}"):
        plan.hand_over_volumes()
    return _launch_once(ws.reread(), request, spawn_supervisor(ws), reporter)


def launch(
    ws: Workspace, request: StartRequest, channel: socket.socket, reporter: Reporter
) -> Session:
    """`channel` leads to a supervisor that awaits its plan. Callers hold the start lock."""
    try:
        return _launch_with_own_volumes(ws, request, channel, reporter)
    except WouldLoseWork:  # New `hide` rules need a rebuild, which may only lack a look inside.
        if not access.needs_look_inside(ws):
            raise
    look = structs.replace(request, rescue=True, only_looking=True, steps=control.NO_STEP)
    with _launch_with_own_volumes(ws, look, spawn_supervisor(ws), Reporter()) as session:
        session.leave()
    access.stop(ws)
    return _launch_with_own_volumes(ws.reread(), request, spawn_supervisor(ws), reporter)
