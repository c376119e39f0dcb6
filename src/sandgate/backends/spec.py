"""What a back end is asked to start, in terms that any engine can meet.

There is no field for a network device, a capability or a privilege. A sandbox never has one.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

# The labels by which Sandgate finds its own containers, volumes and images. Released versions have
# put them on users' volumes, so their names must not change.
OWNER_LABEL = "sandgate"
WORKSPACE_LABEL = "sandgate.workspace"
SANDBOX_LABEL = "sandgate.sandbox"
AGENT_LABEL = "sandgate.agent"
PROFILE_LABEL = "sandgate.profile"
# An add-on serves every user of an engine, so its volume is labelled with who installed it, and has
# no owner.
INSTALLER_LABEL = "sandgate.installer"
ADDON_LABEL = "sandgate.addon"
POD_USER = (1000, 1000)  # A pod has none of the user's files, so any id but root's would do.


class ResourceLimits(Struct, frozen=True):
    """A container's limits. A limit is None if the engine cannot enforce it."""

    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None


class Bind(Struct, frozen=True):
    """A file or folder of the host that is mounted in the sandbox."""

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
    """A container with only a loopback, no capabilities, and a layer of its own over the image.

    Its name server is its loopback. Its command talks to the supervisor on stdin and stdout, and ends when stdin does.
    """

    name: str
    image: str
    command: tuple[str, ...]
    user: tuple[int, int]
    variables: Mapping[str, str]
    labels: Mapping[str, str]
    binds: tuple[Bind, ...] = ()
    volumes: tuple[Volume, ...] = ()
    # These are mounted read-only. An add-on's volume may be filled while the sandbox runs.
    addons: tuple[Volume, ...] = ()
    # These folders are empty at each start. `temporary_folders` are on disk, while `memory_folders`
    # count against the sandbox's memory limit.
    temporary_folders: tuple[str, ...] = ()
    memory_folders: tuple[str, ...] = ()
    local_names: tuple[str, ...] = ()  # More host names for the sandbox's loopback address.
    limits: ResourceLimits = ResourceLimits()
    runtime: str | None = None
    # Docker starts each service on request. Kubernetes starts them all with the sandbox's pod.
    services: tuple[ServiceSpec, ...] = ()

    @property
    def sysctls(self) -> dict[str, str]:
        """Settings of the sandbox's own network. They let its user listen on any port, and ping."""
        group = self.user[1]
        return {
            "net.ipv4.ip_unprivileged_port_start": "0",
            "net.ipv4.ping_group_range": f"{group} {group}",
        }

    @property
    def own_volumes(self) -> tuple[Volume, ...]:
        """The volumes that belong to this workspace alone, and are not shared with others."""
        return tuple(volume for volume in self.volumes if WORKSPACE_LABEL in volume.labels)


class ServiceSpec(Struct, frozen=True, kw_only=True):
    """A container that shares a sandbox's loopback, and ends with it."""

    name: str
    image: str
    command: tuple[str, ...] | None  # None runs the image's default command.
    variables: Mapping[str, str]
    labels: Mapping[str, str]
    limits: ResourceLimits
    confiner: Volume  # Holds the `confine` program, under which the service's processes run.
    platform: str | None = None  # Such as linux/amd64. None means the engine's own platform.


# The inner engine's name among the sandbox's services. It is not a valid name for a service, so it
# cannot clash with one.
INNER_ENGINE = "_engine"
# The system calls that the inner engine may make, and that a sandbox may not.
ENGINE_SYSTEM_CALLS = (
    *("clone", "clone3", "unshare", "setns", "sethostname"),
    *("mount", "umount2", "pivot_root", "chroot"),
)


class EngineSpec(Struct, frozen=True, kw_only=True):
    """The inner engine's container.

    It is like a service, but may create namespaces and mount in them, and so can run containers.
    """

    image: str
    command: tuple[str, ...]  # It starts as root, only to become `user`.
    user: tuple[int, int]
    labels: Mapping[str, str]
    limits: ResourceLimits
    data: Volume
    # The inner engine shares the sandbox's volumes at these paths, and no others.
    shared_folders: tuple[str, ...]
