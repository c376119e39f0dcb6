"""The names and labels of an agent's volumes. Pure."""

from __future__ import annotations

from msgspec import Struct

from sandgate.backends.spec import AGENT_LABEL, OWNER_LABEL, PROFILE_LABEL, Volume
from sandgate.base.container_paths import AGENT_VOLUME, PROFILE_STORE

# Such a profile lasts for one `login` or `verify`. None of the user's can start like this.
PASSING_PROFILE = "_"


class AgentVolumes(Struct, frozen=True):
    """One agent's, for one profile.

    Sandboxes with an inner engine have theirs `apart`, since a container could make a socket in it.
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
        """What all projects had together in format 1. On a cluster, it is in a workspace's own claim."""
        return self._named("apart" if apart else "agent", AGENT_VOLUME)

    def of_project(self, project: str, *, apart: bool) -> Volume:
        return self._named(f"{'apart' if apart else 'agent'}.{project}", AGENT_VOLUME)


class AgentStorage(Struct, frozen=True):
    """What one sandbox has of them."""

    volumes: AgentVolumes
    own: Volume
    has_store: bool  # A cluster's workspaces share nothing.
