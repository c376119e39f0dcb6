"""The check that what one project's agent writes stays out of every other project."""

from __future__ import annotations

from sandgate.backends import registry
from sandgate.base.checks import Check, judge
from sandgate.base.container_paths import PROFILE_STORE
from sandgate.base.report import Reporter
from sandgate.config.loaded import LoadedSettings
from sandgate.operations import scratch
from sandgate.operations.diagnostics.verify.fixture import Fixture, canary, repository
from sandgate.sandbox.client import entry, stopping
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import store_for_scratch

_AGENT = "claude"
_SETTINGS = "~/.claude/settings.json"


def _output(ws: Workspace, loaded: LoadedSettings, script: str) -> str:
    """Start a sandbox with the agent's volumes, run the script there, and return its output."""
    stopping.stop(ws)
    try:
        store_for_scratch(ws, loaded)
        with entry.enter(ws.reread(), Reporter(), Purpose.LOOK, agent=_AGENT) as session:
            return session.control.run(["sh", "-c", script]).out.decode(errors="replace")
    finally:
        stopping.stop(ws)


def check(ws: Workspace, loaded: LoadedSettings, fixture: Fixture) -> Check:
    """Plant a setting for the agent in one project, and look for it in another.

    `ws` is a scratch workspace. A temporary profile keeps the user's own agent volumes out of this.
    """
    home, hook = ws.home, canary("hook")
    another = repository(fixture.original.path.with_name("another"))
    with (
        scratch.profile(registry.backend_for(home, ws), home, loaded) as temporary,
        scratch.workspace(home, ws, another, None, temporary) as other,
    ):
        planting = (
            f"echo {hook} >{_SETTINGS}; cat {_SETTINGS}; touch {PROFILE_STORE}/x && echo store"
        )
        in_first_project = _output(ws, temporary, planting)
        in_other_project = _output(
            other, temporary, f"touch {_SETTINGS} && echo looked; cat {_SETTINGS}"
        )
    return judge(
        "projects-apart",
        control=hook in in_first_project and "looked" in in_other_project,
        breach=(hook in in_other_project and "another project got the agent's settings")
        or (
            "store" in in_first_project
            and "the sandbox can write what the profile's projects share"
        ),
        holds="an agent's settings stay in its project, and the shared login is read-only",
        remedy="this is a bug in Sandgate; do not rely on it",
    )
