"""Runs a command in the sandbox, keeps the sandbox up, and stops it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct

from sandgate.base import locks
from sandgate.base.container_paths import OWN, PROGRAMS
from sandgate.base.errors import UsageError
from sandgate.base.text import count
from sandgate.operations.context import Context
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.sandbox.client import entry, stopping, terminal
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.place import Place
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.control import Hold, Purpose, SandboxInfo
from sandgate.sandbox.protocol.runs import Outcome
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

_SHELL = (f"{OWN}/sh", f"{PROGRAMS}/shell.sh")


def check_tools(context: Context, session: Session) -> None:
    """Warn if the running sandbox lacks a tool that the session's folder needs.

    A sandbox gets its tools when it starts, and it may have been started for another folder.
    """
    # Imported late, because a plain `exec` needs no settings, which are slow to load.
    from sandgate.images.toolchains.choice import choose

    wanted = choose(context.settings_for(session.ws), session.folder).tools
    lacking = [str(each) for each in wanted if str(each) not in session.info.tools_asked_for]
    if lacking:
        context.reporter.warn(
            f"the sandbox was started without {', '.join(lacking)};"
            f" run `sandgate stop{session.ws.flag}`, and then this command again"
        )


def check_folder(context: Context, session: Session, *, or_root: bool = False) -> None:
    """Refuse to go on if the sandbox lacks the folder that the command was meant to run in.

    With `or_root`, which is for a shell, start at the project's root instead.
    """
    ws, folder = session.ws, session.folder
    if not folder:
        return
    if session.control.run(["test", "-d", f"{ws.inside}/{folder}"]).code == 0:
        check_tools(context, session)
    elif or_root:
        context.reporter.warn(f"the sandbox has no folder {folder}, so this starts at its root")
        session.folder = ""
    else:
        raise UsageError(
            f"the sandbox has no folder {folder}",
            f"commit a file in it and run `agent-pull{ws.flag}`, or pass --no-here",
        )


class Finished(Struct):
    exit_code: int | None  # None if the command never reported one.
    outcome: Outcome
    flag: str  # What names the workspace in a command.


class Invocation(Struct, frozen=True):
    argv: Sequence[str]
    variables: Mapping[str, str] = {}
    here: bool | None = None
    purpose: Purpose = Purpose.WORK


class Up(Struct):
    ws: Workspace
    info: SandboxInfo


def run_to_end(
    session: Session, argv: Sequence[str], env: Mapping[str, str] | None = None
) -> Finished:
    """Run a command on this process's stdin, stdout and terminal, and then leave the session."""
    code = terminal.run(session, argv, env)
    return Finished(code, session.leave(code), session.ws.flag)


@contextmanager
def enter_for(context: Context, ws: Workspace, call: Invocation) -> Iterator[Session]:
    """Enters the sandbox, in the folder that the command is to start in."""
    place = Place.of(ws, context.folder, call.here)
    with entry.enter(ws, context.reporter, call.purpose, place=place) as session:
        check_folder(context, session, or_root=call.purpose is Purpose.SHELL)
        yield session


def _repository(context: Context, name: str | None) -> Workspace:
    return context.find_repository(name) or find_or_make(context, name)


def execute(context: Context, name: str | None, call: Invocation) -> Finished:
    with enter_for(context, _repository(context, name), call) as session:
        return run_to_end(session, call.argv, call.variables)


def shell(context: Context, name: str | None, here: bool | None) -> Finished:
    call = Invocation(_SHELL, here=here, purpose=Purpose.SHELL)
    with enter_for(context, _repository(context, name), call) as session:
        return run_to_end(session, call.argv)


def up(context: Context, name: str | None, agent: str | None, here: bool | None) -> Up:
    if agent:
        # Imported late, so that `exec`, which shares this module, does not load the settings.
        from sandgate.agents import registry

        agent = registry.get(context.settings().settings, agent).name
    ws = find_or_make(context, name)
    place = Place.of(ws, context.folder, here)
    with entry.enter(ws, context.reporter, agent=agent, place=place) as session:
        check_tools(context, session)
        session.ask(Hold())
        session.leave()
    return Up(ws, session.info)


def stop(context: Context, name: str | None, *, every: bool) -> list[str]:
    """Stop one workspace's sandbox, or every one. Returns the names of those that were running."""
    chosen = lookup.with_sandboxes(context.home) if every else [context.workspace(name)]
    for slug, problem in lookup.unreadable(context.home).items() if every else ():
        if locks.is_held(context.home.workspace(slug).supervisor_lock):
            context.reporter.warn(f"{slug} still runs, since {problem}; stop it from its project")
    stopped = []
    for ws in chosen:
        was_starting = stopping.cancel_background_work(ws)
        if stopping.stop(ws, context.reporter) or was_starting:
            stopped.append(ws.name)
        if unsent := agenda.read(ws.paths).prompts:
            context.reporter.note(
                f"the agent has not had {count(len(unsent), 'prompt')}; the next"
                f" `sandgate tell{ws.flag}` sends what is left, and --clear drops it"
            )
    return stopped
