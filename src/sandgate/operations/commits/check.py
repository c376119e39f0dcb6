"""Runs the user's check on exactly what a push would land, in a sandbox that no agent has touched."""

from __future__ import annotations

from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.git.commands import HostGit
from sandgate.launcher import entry, scratch, terminal
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original


def require_pass(
    context: Context, ws: Workspace, bridge: HostGit, commit: str, command: str
) -> None:
    context.reporter.tell(f"Checking the result in a fresh sandbox: {command}")
    loaded = scratch.without_reach(context.settings_of(ws.original))
    source = Original.of(ws).through(bridge, ws)
    argv = ["bash", "-c", f"exec </dev/null\n{command}"]
    with (
        scratch.workspace(ws.home, ws, source, commit, loaded) as fresh,
        entry.enter(fresh, context.reporter, loaded=loaded) as session,
    ):
        code = terminal.run(session, argv, headless=True, stdout=2)
        if session.leave(code).ended or code is None:
            code = SANDBOX_FAILED_EXIT
    if code:
        raise SandgateError(
            f"the check exited with {code}, so nothing landed", "have the agent fix it"
        )
