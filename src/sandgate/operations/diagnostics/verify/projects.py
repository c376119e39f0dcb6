"""The check that what one project's agent writes stays out of every other project."""

from __future__ import annotations

from sandgate.backends import registry
from sandgate.base.checks import Check, judge
from sandgate.base.container_paths import PROFILE_STORE
from sandgate.base.report import Reporter
from sandgate.config.load import LoadedSettings
from sandgate.operations import scratch
from sandgate.operations.diagnostics.verify.fixture import Fixture, canary, repository
from sandgate.sandbox.client import entry, stopping
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import store_for_scratch

_AGENT = "claude"
_SETTINGS = "~/.claude/settings.json"


def _output(ws: Workspace, loaded: LoadedSettings, script: str) -> str:
    """From a sandbox that is started for the agent."""
    stopping.stop(ws)
    try:
        store_for_scratch(ws, loaded)
        with entry.enter(ws.reread(), Reporter(), Purpose.LOOK, agent=_AGENT) as session:
            return session.control.run(["sh", "-c", script]).out.decode(errors="replace")
    finally:
        stopping.stop(ws)


def check(ws: Workspace, loaded: LoadedSettings, fixture: Fixture) -> Check:
    """`ws` is a scratch workspace. The volumes are those of a profile that is made for this."""
    home, hook = ws.home, canary("hook")
    another = repository(fixture.original.path.with_name("another"))
    with (
        scratch.profile(registry.backend_for(home, ws), home, loaded) as passing,
        scratch.workspace(home, ws, another, None, passing) as other,
    ):
        planting = (
            f"echo {hook} >{_SETTINGS}; cat {_SETTINGS}; touch {PROFILE_STORE}/x && echo store"
        )
        at_home = _output(ws, passing, planting)
        elsewhere = _output(other, passing, f"touch {_SETTINGS} && echo looked; cat {_SETTINGS}")
    return judge(
        "projects-apart",
        control=hook in at_home and "looked" in elsewhere,
        breach=(hook in elsewhere and "another project got the agent's settings")
        or ("store" in at_home and "the sandbox can write what the profile's projects share"),
        holds="an agent's settings stay in its project, and the shared login is read-only",
        remedy="this is a bug in Sandgate; do not rely on it",
    )
