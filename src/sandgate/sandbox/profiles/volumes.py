"""The names and labels of an agent's volumes. Pure."""

from __future__ import annotations

from msgspec import Struct

from sandgate.backends.spec import AGENT_LABEL, OWNER_LABEL, PROFILE_LABEL, Volume
from sandgate.base.container_paths import AGENT_VOLUME, PROFILE_STORE

# The prefix of a temporary profile, which lasts for one `login` or `verify`. The name of a user's
# own profile cannot start with it.
TEMPORARY_PROFILE_PREFIX = "_"


class AgentVolumes(Struct, frozen=True):
    """The volumes of one agent, for one profile.

    Sandboxes with an inner engine get separate volumes (`apart`). A container of the inner engine
    could make a Unix socket in such a volume, and so open a way to another sandbox.
    """

    owner: str
    agent: str
    profile: str

    @property
    def labels(self) -> dict[str, str]:
        return {OWNER_LABEL: self.owner, AGENT_LABEL: self.agent, PROFILE_LABEL: self.profile}

    def _named(self, kind: str, target: str) -> Volume:
        name = f"sandgate-{self.owner}-{kind}-{len(self.agent)}-{self.agent}-{self.profile}"
        return Volume(name, target, self.labels)

    @property
    def store(self) -> Volume:
        return self._named("store", PROFILE_STORE)

    def undivided(self, *, apart: bool) -> Volume:
        """The one volume that all projects shared in format 1 of Sandgate's state.

        A cluster still uses this name, but keeps the volume in each workspace's own claim.
        """
        return self._named("apart" if apart else "agent", AGENT_VOLUME)

    def of_project(self, project: str, *, apart: bool) -> Volume:
        return self._named(f"{'apart' if apart else 'agent'}.{project}", AGENT_VOLUME)


class AgentStorage(Struct, frozen=True):
    """The agent's volumes that one sandbox mounts: its project's `own`, and perhaps the store."""

    volumes: AgentVolumes
    own: Volume
    has_store: bool  # False on a cluster, whose workspaces share no volume.
