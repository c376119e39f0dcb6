"""What a back end is asked to start, in terms that any engine can meet.

There is no field for a network device, a capability or a privilege. A sandbox never has one.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

# The labels by which Sandgate finds its own again. Released versions have put them on volumes.
OWNER_LABEL = "sandgate"
WORKSPACE_LABEL = "sandgate.workspace"
SANDBOX_LABEL = "sandgate.sandbox"
AGENT_LABEL = "sandgate.agent"
PROFILE_LABEL = "sandgate.profile"
# An add-on serves every user of an engine, so it has an installer, and no owner.
INSTALLER_LABEL = "sandgate.installer"
ADDON_LABEL = "sandgate.addon"
POD_USER = (1000, 1000)  # A pod has none of the user's files, so any id but root's would do.


class ResourceLimits(Struct, frozen=True):
    """None where the engine cannot enforce one."""

    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None


class Bind(Struct, frozen=True):
    """A file or folder of the host."""

    source: Path
    target: str
    writable: bool = False


class Volume(Struct, frozen=True):
    """A folder on the engine that outlasts the sandbox. It is made if it does not exist."""

    name: str
    target: str
    labels: Mapping[str, str]


def addon_volume(installer: str, addon: str, name: str, target: str) -> Volume:
    return Volume(name, target, {INSTALLER_LABEL: installer, ADDON_LABEL: addon})


class SandboxSpec(Struct, frozen=True, kw_only=True):
    """A container with only a loopback, a read-only root, and no capabilities.

    Its command talks to the supervisor on stdin and stdout, and ends when stdin does.
    """

    name: str
    image: str
    command: tuple[str, ...]
    user: tuple[int, int]
    variables: Mapping[str, str]
    labels: Mapping[str, str]
    binds: tuple[Bind, ...] = ()
    volumes: tuple[Volume, ...] = ()
    addons: tuple[Volume, ...] = ()  # Read-only. One may be filled while the sandbox runs.
    # Empty at each start. The first are on disk, and the second count against its memory.
    temporary_folders: tuple[str, ...] = ()
    memory_folders: tuple[str, ...] = ()
    local_names: tuple[str, ...] = ()  # Further names for its loopback.
    limits: ResourceLimits = ResourceLimits()
    runtime: str | None = None
    services: tuple[ServiceSpec, ...] = ()  # Each starts when it is asked for, or else with it.

    @property
    def own_volumes(self) -> tuple[Volume, ...]:
        """Those that no other workspace has."""
        return tuple(volume for volume in self.volumes if WORKSPACE_LABEL in volume.labels)


class ServiceSpec(Struct, frozen=True, kw_only=True):
    """A container that shares a sandbox's loopback, and ends with it."""

    name: str
    image: str
    command: tuple[str, ...] | None  # None leaves the image's own.
    variables: Mapping[str, str]
    labels: Mapping[str, str]
    limits: ResourceLimits
    confiner: Volume  # It holds the program that its own run under.
    platform: str | None = None  # Such as linux/amd64. None is the engine's own.


INNER_ENGINE = "_engine"  # Its name among the sandbox's services, which none of theirs can be.
# What it may call, and a sandbox may not.
ENGINE_SYSTEM_CALLS = (
    *("clone", "clone3", "unshare", "setns", "sethostname"),
    *("mount", "umount2", "pivot_root", "chroot"),
)


class EngineSpec(Struct, frozen=True, kw_only=True):
    """Like a service, but it may make namespaces and mount in them, and so run containers."""

    image: str
    command: tuple[str, ...]  # It starts as root, only to become `user`.
    user: tuple[int, int]
    labels: Mapping[str, str]
    limits: ResourceLimits
    data: Volume
    shared_folders: tuple[str, ...]  # The sandbox's volumes at these paths, and no other.
