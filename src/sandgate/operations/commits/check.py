"""Runs the user's check on exactly what a push would land, in a sandbox that no agent has touched."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.images.toolchains import installs
from sandgate.operations import scratch
from sandgate.operations.context import Context
from sandgate.sandbox.client import connection, entry, terminal
from sandgate.sandbox.client.session import Session
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge

_COMMAND_NOT_FOUND = 127


class Version(Struct, frozen=True):
    """The commit of one repository that a check is to run on."""

    ws: Workspace
    bridge: HostGit
    commit: str | None


def failure_hint(fresh: Session, settings: Settings, code: int, version: Version) -> str:
    """A hint about what may have made the check fail, other than the work. Empty if none."""
    if fresh.failed_step:
        return f"`{fresh.failed_step}` failed in the fresh sandbox, as shown above, so repair that first"
    files = set(objects.listing(version.bridge, version.commit)) if version.commit else set()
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
    versions: Sequence[Version],
    loaded: LoadedSettings,
    is_called_off: Callable[[], bool] | None = None,
) -> Iterator[Session]:
    """`versions` has one for each of a sandbox's repositories, the lead's first."""
    (source, commit), *members = (
        (Original.of(each.ws).include_bridge(each.bridge, each.ws), each.commit)
        for each in versions
    )
    lead = versions[0].ws
    with (
        scratch.workspace(lead.home, lead, source, commit, loaded, members) as fresh,
        _stopped_when(is_called_off, fresh) if is_called_off else nullcontext(),
        entry.enter(fresh, context.reporter) as session,
    ):
        yield session


@contextmanager
def _with_the_rest(lead: Workspace, results: Sequence[Version]) -> Iterator[list[Version]]:
    """A repository that the push leaves alone is checked as its base branch has it."""
    by_slug = {each.ws.slug: each for each in results}
    with ExitStack() as bridges:
        for ws in (each for each in lead.repositories() if each.slug not in by_slug):
            original = Original.of(ws)
            git = bridges.enter_context(bridge(ws, original))
            by_slug[ws.slug] = Version(ws, git, original.base_tip(ws))
        yield [by_slug[each.slug] for each in lead.repositories()]


def require_pass(
    context: Context, ws: Workspace, results: Sequence[Version], command: str, *, with_files: bool
) -> None:
    """Run the check in a fresh sandbox, and raise unless it passes.

    With `with_files`, the sandbox gets the files that `env_file` and `copy` name.
    """
    context.reporter.tell(f"Checking the result in a fresh sandbox: {command}")
    lead = ws.read_lead()
    whole = context.settings_for(lead)
    loaded, settings = scratch.settings_for_check(whole, keeps_files=with_files), whole.settings
    argv = ["bash", "-c", f"exec </dev/null\n{command}"]
    with (
        _with_the_rest(lead, results) as versions,
        fresh_sandbox(context, versions, loaded) as session,
    ):
        session.folder = ws.prefix  # A member's check starts in the member's folder.
        code = terminal.run(session, argv, headless=True, stdout=2, output=terminal.Output.LOG)
        if session.leave(code).ended or code is None:
            code = SANDBOX_FAILED_EXIT
        if not code:
            return
        lacked = failure_hint(session, settings, code, versions[0])
    error = SandgateError(
        f"the check exited with {code}, so nothing landed", lacked, code="check_failed"
    )
    if not with_files and (settings.env_file or settings.copy):
        error.add_hint("it gets `env_file` and `copy` only with --check-env")
    error.add_hint("otherwise have the agent fix it" if error.hint else "have the agent fix it")
    raise error
