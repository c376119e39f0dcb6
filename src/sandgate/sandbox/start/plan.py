"""All that is decided about a sandbox before its container starts."""

from __future__ import annotations

from msgspec import Struct, structs

from sandgate.agents.base import Agent
from sandgate.backends.base import Backend, Image
from sandgate.backends.spec import EngineSpec, SandboxSpec
from sandgate.config.loaded import LoadedSettings
from sandgate.images.recipe import Recipe
from sandgate.images.toolbox import Toolbox
from sandgate.sandbox.profiles.keeper import Keeper
from sandgate.sandbox.profiles.volumes import AgentStorage
from sandgate.sandbox.protocol.control import Purpose
from sandgate.services.throwaway import PlannedService
from sandgate.workspace.model import Workspace
from sandgate.workspace.preferences import Preferences


class StartPlan(Struct, frozen=True, kw_only=True):
    ws: Workspace
    loaded: LoadedSettings
    backend: Backend
    spec: SandboxSpec
    recipe: Recipe
    image: Image
    image_setup: str  # The commands that a dev container's image asks for. They go before `setup`.
    toolbox: Toolbox
    agent: Agent | None
    agent_storage: AgentStorage | None
    preferences: Preferences
    engine_ports: tuple[int, ...]
    # Links to make in the sandbox, or with None to remove.
    folder_links: dict[str, str | None]
    file_links: dict[str, str | None]
    key_values: dict[str, str]
    services: list[PlannedService]
    engine: EngineSpec | None
    engine_images: dict[str, str]  # The id of each image that the inner engine is to have.
    unenforced: list[str]  # Why a limit that the user has set cannot hold on this engine.
    purpose: Purpose  # The purpose of the command that asked for the start.

    def chown_volumes(self, *, only_own: bool = False) -> None:
        """Make the sandbox's user the owner of all that is in its volumes.

        The helper container runs an image that no file of the project has influenced.
        """
        volumes = self.spec.own_volumes if only_own else self.spec.volumes
        image = self.recipe.installer.tag
        self.backend.chown_volumes(structs.replace(self.spec, volumes=volumes, image=image))

    def keeper(self) -> Keeper:
        assert self.agent and self.agent_storage
        image = self.recipe.installer.tag
        return Keeper(self.backend, image, self.agent, self.agent_storage.volumes)

    def __repr__(self) -> str:
        """Leaves the fields out, since the plan holds keys, which no message or trace may show."""
        return f"<Plan for {self.spec.name}>"
