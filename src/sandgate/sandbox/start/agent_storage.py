"""Chooses the volume that holds the agent's login and settings in a sandbox.

In format 1 of Sandgate's state, all projects shared one "undivided" volume. This module also copies
a project's share out of such a volume.
"""

from __future__ import annotations

from sandgate.agents.base import Agent
from sandgate.backends.base import Backend
from sandgate.base.report import Reporter
from sandgate.config.schema import Settings
from sandgate.sandbox.profiles.volumes import AgentStorage, AgentVolumes
from sandgate.sandbox.start.plan import StartPlan
from sandgate.workspace import identity
from sandgate.workspace.model import Workspace


def choose(ws: Workspace, settings: Settings, agent: Agent, backend: Backend) -> AgentStorage:
    volumes, apart = (
        AgentVolumes(ws.home.owner, agent.name, settings.profile),
        settings.containers.enabled,
    )
    if not backend.probe().shares_volumes:
        return AgentStorage(volumes, volumes.undivided(apart=apart), has_store=False)
    own = volumes.of_project(identity.of(ws).id, apart=apart)
    return AgentStorage(volumes, own, has_store=bool(agent.state))


def take_share(plan: StartPlan, reporter: Reporter) -> None:
    """Fill the project's volume from the undivided one, if there is one. Done once for a volume."""
    ws, storage = plan.ws, plan.agent_storage
    if ws.scratch or not storage or not storage.has_store:
        return
    project, name = identity.of(ws), f"{storage.own.name} on {plan.backend.endpoint.url}"
    if name in project.divided:
        return
    keeper = plan.keeper()
    if keeper.has_undivided:
        apart = plan.loaded.settings.containers.enabled
        with reporter.progress(f"Giving this project its own volume for {storage.volumes.agent}"):
            keeper.give_share(storage.own, project, plan.spec.user, apart=apart)
    with identity.editing(ws.home, ws.original) as record:
        record.divided.append(name)
