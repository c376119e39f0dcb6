"""A spec, as the JSON that creates its container. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from msgspec import structs

from sandgate.backends.spec import Bind, ResourceLimits, SandboxSpec, ServiceSpec, Volume
from sandgate.base.container_paths import FOR_SERVICES, ROOT_LINK, TEMPORARY
from sandgate.base.serialization import Json
from sandgate.config.addresses import HOSTNAME

_CPU_PERIOD = 100_000
# Unless something else is mounted here, Fedora and RHEL mount the machine's subscription keys.
_PODMANS_SECRETS = "/run/secrets"
CONFINED = (f"{FOR_SERVICES}/confine", "--service")
# The official images start as root, prepare their data folder, and then switch user.
_SERVICE_CAPABILITIES = [
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SETPCAP"),
    "NET_BIND_SERVICE",  # Linux will not start a program that carries it, as SQL Server's does.
]


def assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]


def confinement(limits: ResourceLimits) -> Json:
    """What the sandbox and its services have in common."""
    config: Json = {
        "AutoRemove": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "ShmSize": 512 * 1024**2,
        "LogConfig": {"Type": "none"},  # Or the engine would write the whole tunnel to disk.
    }
    if limits.memory:
        config |= {"Memory": limits.memory, "MemorySwap": limits.memory}
    if limits.cpus:
        config |= {"CpuPeriod": _CPU_PERIOD, "CpuQuota": int(limits.cpus * _CPU_PERIOD)}
    if limits.pids:
        config["PidsLimit"] = limits.pids
    return config


def _mount(bind: Bind) -> Json:
    return {
        "Type": "bind",
        "Source": str(bind.source),
        "Target": bind.target,
        "ReadOnly": not bind.writable,
        # A mount below it would stay writable.
        "BindOptions": {"NonRecursive": True},
    }


def volume_mounts(volumes: Iterable[Volume], *, writable: bool = True) -> list[Json]:
    return [
        {"Type": "volume", "Source": found.name, "Target": found.target, "ReadOnly": not writable}
        for found in volumes
    ]


def _above_podmans_tmpfs(spec: SandboxSpec) -> SandboxSpec:
    """Podman 5 gives a read-only container's temporary folders a tmpfs, even where a volume is.

    Either may end on top, unless the volume has the longer path, which is mounted later.
    """

    def longer(target: str) -> str:
        is_covered = any(map(PurePosixPath(target).is_relative_to, TEMPORARY))
        return ROOT_LINK + target if is_covered else target

    return structs.replace(
        spec,
        temporary_folders=tuple(map(longer, spec.temporary_folders)),
        binds=tuple(structs.replace(bind, target=longer(bind.target)) for bind in spec.binds),
    )


def sandbox(spec: SandboxSpec, *, podman: bool = False) -> Json:
    in_memory = "rw,exec,nosuid,nodev,mode=1777"
    if podman:
        spec = _above_podmans_tmpfs(spec)
        # It fills a tmpfs with root's files from the image, and may drop its mode.
        in_memory += ",U"  # The sandbox's user owns it.
    mounts = [_mount(bind) for bind in spec.binds]
    host_config: Json = {
        **confinement(spec.limits),
        "NetworkMode": "none",
        "IpcMode": "private",
        "Init": True,
        "ReadonlyRootfs": True,
        "ExtraHosts": [f"{name}:127.0.0.1" for name in (HOSTNAME, *spec.local_names)],
        "Tmpfs": dict.fromkeys(spec.memory_folders, in_memory),
        "Mounts": [
            *mounts,
            *volume_mounts(spec.volumes),
            *volume_mounts(spec.addons, writable=False),
        ],
    }
    if podman and all(bind.target != _PODMANS_SECRETS for bind in spec.binds):
        host_config["Tmpfs"] |= {_PODMANS_SECRETS: "ro,notmpcopyup"}
    if spec.runtime:
        host_config["Runtime"] = spec.runtime
    return {
        "Image": spec.image,
        "Entrypoint": list(spec.command),
        "Cmd": [],
        "Healthcheck": {"Test": ["NONE"]},  # The engine would run an image's own unconfined.
        "User": "{}:{}".format(*spec.user),
        "Hostname": HOSTNAME,
        "WorkingDir": "/",
        "Env": assignments(spec.variables),
        "Labels": dict(spec.labels),
        "Volumes": {folder: {} for folder in spec.temporary_folders},  # They go when it goes.
        # The relay exits when its input ends, so the container cannot outlive its supervisor.
        "OpenStdin": True,
        "StdinOnce": True,
        "HostConfig": host_config,
    }


def beside(sandbox_name: str) -> Json:
    return {
        "NetworkMode": f"container:{sandbox_name}",
        # Its processes then die with the sandbox's, however that ends.
        "PidMode": f"container:{sandbox_name}",
    }


def service(spec: ServiceSpec, of_image: Json, sandbox_name: str) -> Json:
    return {
        "Image": spec.image,
        "Entrypoint": [*CONFINED, *(of_image.get("Entrypoint") or ())],
        "Cmd": spec.command or of_image.get("Cmd"),
        "Healthcheck": {"Test": ["NONE"]},  # The engine would run an image's own unconfined.
        "Env": assignments(spec.variables),
        "Labels": dict(spec.labels),
        "HostConfig": {
            **confinement(spec.limits),
            **beside(sandbox_name),
            "CapAdd": _SERVICE_CAPABILITIES,
            "Mounts": volume_mounts([spec.confiner], writable=False),
        },
    }
