"""What is checked and repaired before a sandbox starts."""

from __future__ import annotations

from sandgate.agents.base import Agent
from sandgate.backends import registry
from sandgate.backends.base import Backend
from sandgate.backends.capabilities import Capabilities
from sandgate.config.schema import Settings
from sandgate.credentials import keys, sources
from sandgate.errors import (
    EngineError,
    SandboxError,
    SandgateError,
    SharingError,
    UnprovedError,
    UsageError,
    WouldLoseWork,
)
from sandgate.launcher import access
from sandgate.launcher.session import Session
from sandgate.report import Reporter
from sandgate.supervisor import reaper
from sandgate.text import some
from sandgate.workspace import integrity
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.lifecycle import create, rebuild
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.syncing import open_agent_repo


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
    try:
        integrity.check(ws)
    except integrity.CloneGone:
        with access.locked(ws):
            restore(ws, reporter)
    if TransferHistory(ws).follows(settings.hide) and not ws.paths.restart_journal.exists():
        return ws
    with access.locked(ws):
        open_agent_repo(ws, None)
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


def check_form(ws: Workspace, settings: Settings, capabilities: Capabilities) -> None:
    if capabilities.cannot_share and "shared" in (ws.form, settings.workspace):
        raise SharingError(capabilities.cannot_share)
    if settings.workspace == "mirrored" and ws.form == "shared" and not ws.scratch:
        raise UsageError(
            "the settings ask for a mirrored workspace, and this one is shared",
            f"`sandgate recreate{ws.flag}` changes it, and keeps the work",
        )
    if create.need_to_mirror(settings) and ws.form == "shared":
        raise UnprovedError(create.need_to_mirror(settings))


def check_neighbours(ws: Workspace, backend: Backend) -> None:
    """An unconfined sandbox can make a socket in a folder that it shares with this one."""
    unconfined = reaper.unconfined(ws.home, backend.endpoint)
    if unconfined:
        raise SandboxError(
            f"{some(unconfined)} still runs under an earlier Sandgate, and through it an agent"
            " here could replace this clone's .git",
            "let it finish, or run `sandgate stop --all`",
        )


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
