"""Runs a command in the sandbox, keeps the sandbox up, and stops it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate import locks
from sandgate.container_paths import PROGRAMS
from sandgate.launcher import access, entry, terminal
from sandgate.launcher.session import Session
from sandgate.operations.context import Context
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.protocol.control import Hold, SandboxInfo
from sandgate.protocol.runs import Outcome
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

_SHELL = ("/bin/bash", "--rcfile", f"{PROGRAMS}/shell.rc")


class Finished(Struct):
    exit_code: int | None  # None if the command never reported one.
    outcome: Outcome


class Up(Struct):
    ws: Workspace
    info: SandboxInfo


def run_to_end(
    session: Session, argv: Sequence[str], env: Mapping[str, str] | None = None
) -> Finished:
    """On this process's stdin, stdout and terminal."""
    code = terminal.run(session, argv, env)
    return Finished(code, session.leave(code))


def execute(context: Context, name: str | None, argv: Sequence[str]) -> Finished:
    with entry.enter(find_or_make(context, name), context.reporter) as session:
        return run_to_end(session, argv)


def shell(context: Context, name: str | None) -> Finished:
    with entry.enter(find_or_make(context, name), context.reporter, rescue=True) as session:
        return run_to_end(session, _SHELL)


def up(context: Context, name: str | None, agent: str | None) -> Up:
    if agent:
        from sandgate.agents import registry  # `exec` shares this module, and needs no settings.

        agent = registry.get(context.settings().settings, agent).name
    ws = find_or_make(context, name)
    with entry.enter(ws, context.reporter, agent) as session:
        session.ask(Hold())
        session.leave()
    return Up(ws, session.info)


def stop(context: Context, name: str | None, *, every: bool) -> list[str]:
    """Returns the names of those that were running."""
    chosen = lookup.every(context.home) if every else [context.workspace(name)]
    for slug, problem in lookup.unreadable(context.home).items() if every else ():
        if locks.is_held(context.home.workspace(slug).supervisor_lock):
            context.reporter.warn(f"{slug} still runs, since {problem}; stop it from its project")
    return [ws.name for ws in chosen if access.stop(ws, context.reporter)]
