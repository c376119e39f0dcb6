"""Runs the user's check on exactly what a push would land, in a sandbox that no agent has touched."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from sandgate.base import logs
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.config.load import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.images.toolchains import installs
from sandgate.operations import scratch
from sandgate.operations.context import Context
from sandgate.sandbox.client import connection, entry, terminal
from sandgate.sandbox.client.session import Session
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

_COMMAND_NOT_FOUND = 127


def failure_hint(
    fresh: Session, settings: Settings, code: int, bridge: HostGit, commit: str
) -> str:
    """A hint about what may have made the check fail, other than the work. Empty if none."""
    if fresh.failed_step:
        return f"`{fresh.failed_step}` failed in the fresh sandbox, as shown above, so repair that first"
    files = set(objects.listing(bridge, commit))
    install = " && ".join(each.command for each in installs.find(fresh.ws.original, files))
    if settings.setup or not (install or code == _COMMAND_NOT_FOUND):
        return ""
    return (
        "the fresh sandbox has only committed files, and no `setup` installed anything there;"
        f" if the check needs that, add `setup: {install or 'COMMAND'}` to .sandgate.yaml and"
        " run `sandgate trust`"
    )


@contextmanager
def _stopped_when(is_called_off: Callable[[], bool], ws: Workspace) -> Iterator[None]:
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(0.2):
            if is_called_off():
                with logs.ignoring(SandgateError, OSError):
                    connection.ask_to_stop(ws)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


@contextmanager
def fresh_sandbox(
    context: Context,
    ws: Workspace,
    bridge: HostGit,
    commit: str,
    loaded: LoadedSettings,
    is_called_off: Callable[[], bool] | None = None,
) -> Iterator[Session]:
    source = Original.of(ws).include_bridge(bridge, ws)
    with (
        scratch.workspace(ws.home, ws, source, commit, loaded) as fresh,
        _stopped_when(is_called_off, fresh) if is_called_off else nullcontext(),
        entry.enter(fresh, context.reporter) as session,
    ):
        yield session


def require_pass(
    context: Context, ws: Workspace, bridge: HostGit, commit: str, command: str, *, with_files: bool
) -> None:
    """Run the check in a fresh sandbox, and raise unless it passes.

    With `with_files`, the sandbox gets the files that `env_file` and `copy` name.
    """
    context.reporter.tell(f"Checking the result in a fresh sandbox: {command}")
    whole = context.settings_for(ws)
    loaded, settings = scratch.settings_for_check(whole, keeps_files=with_files), whole.settings
    argv = ["bash", "-c", f"exec </dev/null\n{command}"]
    with fresh_sandbox(context, ws, bridge, commit, loaded) as session:
        code = terminal.run(session, argv, headless=True, stdout=2, output=terminal.Output.LOG)
        if session.leave(code).ended or code is None:
            code = SANDBOX_FAILED_EXIT
        if not code:
            return
        lacked = failure_hint(session, settings, code, bridge, commit)
    error = SandgateError(f"the check exited with {code}, so nothing landed", lacked)
    if not with_files and (settings.env_file or settings.copy):
        error.add_hint("it gets `env_file` and `copy` only with --check-env")
    error.add_hint("otherwise have the agent fix it" if error.hint else "have the agent fix it")
    raise error
