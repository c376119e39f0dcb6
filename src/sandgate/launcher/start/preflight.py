"""What is checked and repaired before a sandbox starts."""

from __future__ import annotations

from sandgate.agents.base import Agent
from sandgate.backends import registry
from sandgate.backends.base import Backend
from sandgate.config.schema import Settings
from sandgate.credentials import keys, sources
from sandgate.errors import (
    EngineError,
    SandgateError,
    WouldLoseWork,
)
from sandgate.launcher import access
from sandgate.launcher.session import Session
from sandgate.report import Reporter
from sandgate.workspace import integrity
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.lifecycle import rebuild
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace


def reach_engine(ws: Workspace, settings: Settings, reporter: Reporter) -> Backend:
    backend = registry.backend_for(ws.home, ws, settings)
    url, elsewhere = backend.endpoint.url, ""
    if ws.engine and not ws.scratch:
        current = registry.current_endpoint(ws.home, settings).url
        if current != url:
            elsewhere = f"`sandgate recreate{ws.flag}` moves the workspace to {current}"
    try:
        backend.probe()
    except EngineError as error:
        error.add_hint(elsewhere)
        raise
    if elsewhere:
        reporter.note(f"this workspace runs on {url}; {elsewhere}")
    return backend


def repair(ws: Workspace, settings: Settings, reporter: Reporter, *, rescue: bool) -> Workspace:
    """Make a deleted clone again, finish any interrupted rebuild, and make one if `hide` has grown."""
    if ws.needs_upgrade:
        access.settle(ws)
    try:
        integrity.check(ws)
    except integrity.CloneGone:
        with access.locked(ws):
            restore(ws, reporter)
    if TransferHistory(ws).follows(settings.hide) and not ws.paths.restart_journal.exists():
        return ws.reread()
    with access.locked(ws):
        try:
            rebuild.apply_hide(ws.reread(), settings.hide, reporter, running=False)
        except WouldLoseWork as error:
            if not rescue:
                raise
            reporter.warn(f"the new `hide` rules are not in force yet, since {error.cause}")
    return ws.reread()


def follow_hide(session: Session, hide: list[str], reporter: Reporter, *, rescue: bool) -> None:
    """The same for a command that has joined a running sandbox, which cannot be rebuilt."""
    try:
        with access.locked(session.ws):
            rebuild.apply_hide(session.ws, hide, reporter, running=True)
    except SandgateError as error:
        if not rescue:
            session.close()
            raise
        reporter.warn(error.cause)


def read_keys(
    ws: Workspace, settings: Settings, agent: Agent | None, reporter: Reporter
) -> dict[str, str]:
    """Here, where a source can still ask the user. Only the agent's one key is indispensable."""
    values = {}
    for name, key in keys.named(ws.home, settings, settings_only=ws.scratch).items():
        if key.revoked:
            continue
        try:
            values[name] = sources.fetch_key(name, key.source, ws.home, settings)
        except SandgateError as error:
            error.cause = f"cannot get the key '{name}': {error.cause}"
            if agent and list(agent.keys) == [name]:
                raise
            reporter.warn(error.cause)
    return values
