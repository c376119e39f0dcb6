"""What is checked and repaired before a sandbox starts."""

from __future__ import annotations

from sandgate.agents.base import Agent
from sandgate.backends import registry
from sandgate.backends.base import Backend
from sandgate.base.errors import EngineError, SandgateError, WouldLoseWork
from sandgate.base.report import QUIET, Reporter
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys, sources
from sandgate.sandbox.client import entry, locking, stopping
from sandgate.sandbox.protocol.control import Purpose
from sandgate.sandbox.start.requester import ClientReporter
from sandgate.workspace import integrity
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.lifecycle import members, rebuild
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import settings_for


def reach_engine(ws: Workspace, settings: Settings, reporter: Reporter) -> Backend:
    backend = registry.backend_for(ws.home, ws, settings)
    url, move_hint = backend.endpoint.url, ""
    if ws.engine and not ws.scratch:
        current = registry.current_endpoint(ws.home, settings).url
        if current != url:
            move_hint = f"`sandgate recreate{ws.flag}` moves the workspace to {current}"
    try:
        backend.probe()
    except EngineError as error:
        error.add_hint(move_hint)
        raise
    if move_hint:
        reporter.note(f"this workspace runs on {url}; {move_hint}")
    return backend


def restore_clone(ws: Workspace, reporter: Reporter) -> None:
    """Finish an interrupted upgrade or rebuild, and restore the clone if it has been deleted."""
    if ws.needs_upgrade:
        locking.wait_until_settled(ws)
    try:
        integrity.check(ws)
    except integrity.CloneGone:
        with locking.locked(ws):
            restore(ws, reporter)
    if ws.paths.reinit_journal.exists():
        locking.wait_until_settled(ws)  # Taking the lock finishes a rebuild that was cut short.


def apply_new_hide(ws: Workspace, settings: Settings, purpose: Purpose, reporter: Reporter) -> None:
    """Bring the workspace in line with changed `hide` rules, which may take a rebuild.

    A rebuild must not lose any of the agent's work. So if the volume may hold work that the host
    has not seen, a second supervisor first starts a sandbox just to sync it.
    """
    if purpose is Purpose.LOOK or TransferHistory.load(ws).follows(settings.hide):
        return
    if locking.needs_look_inside(ws):
        # `entry.start` needs the start lock, which the client that asked for this start holds.
        with entry.start(ws, QUIET, Purpose.LOOK) as session:
            session.leave()
        stopping.stop(ws)
    with locking.locked(ws):
        try:
            rebuild.apply_hide(ws.reread(), settings.hide, reporter, running=False)
        except WouldLoseWork as error:
            if not purpose.tolerates_failures:
                raise
            reporter.warn(f"the new `hide` rules are not in force yet, since {error.cause}")


def ready_members(
    ws: Workspace, settings: Settings, purpose: Purpose, reporter: Reporter
) -> Workspace:
    """Make the members that are missing, and check and repair each as its lead has been."""
    if purpose.needs_setup:
        if purpose is not Purpose.SHELL:  # The user may need one to sort a member's work out.
            members.require_all_named(ws, settings)
        ws = members.make_missing(ws, settings, reporter)
    for member in ws.read_members():
        restore_clone(member, reporter)
        apply_new_hide(member.reread(), settings_for(member).settings, purpose, reporter)
    return ws


def read_keys(
    ws: Workspace, settings: Settings, agent: Agent | None, command: ClientReporter
) -> dict[str, str]:
    """Read the value of each key. A failure is only a warning, except for the agent's only key."""
    values = {}
    for name, key in keys.for_sandbox(ws, settings).items():
        if key.revoked or not key.has_source:  # A cloud's login is slow, and is read on first use.
            continue
        try:
            if key.source.from_env:
                # The supervisor has inherited the client's environment variables.
                values[name] = sources.read_key(key, ws.home, settings).value
            else:
                values[name] = command.fetch_key(name)
        except SandgateError as error:
            error.cause = f"cannot get the key '{name}': {error.cause}"
            if agent and list(agent.keys) == [name]:
                raise
            command.warn(error.cause)
    return values
