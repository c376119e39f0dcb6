"""Turns the spec of a sandbox or a service into the JSON that creates its container. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sandgate.backends.spec import Bind, ResourceLimits, SandboxSpec, ServiceSpec, Volume
from sandgate.base.container_paths import FOR_SERVICES
from sandgate.base.serialization import Json
from sandgate.config.addresses import HOSTNAME, NAME_SERVER, RESOLVER_OPTIONS

_CPU_PERIOD = 100_000
# Unless something else is mounted here, Fedora and RHEL mount the machine's subscription keys.
_PODMANS_SECRETS = "/run/secrets"
CONFINED = (f"{FOR_SERVICES}/confine", "--service")
# The official images start as root, prepare their data folder, and then switch user.
_SERVICE_CAPABILITIES = [
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SETPCAP"),
    # Without this capability, Linux refuses to start a program whose file is marked with it, as SQL
    # Server's is.
    "NET_BIND_SERVICE",
]


def assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]


def confinement(limits: ResourceLimits) -> Json:
    """The HostConfig fields that the sandbox, its services and its inner engine all start from."""
    config: Json = {
        "AutoRemove": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "ShmSize": 512 * 1024**2,
        # With a log, the engine would write all of the tunnel's traffic to disk.
        "LogConfig": {"Type": "none"},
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
        # Leave out any mounts below the source, since those would stay writable.
        "BindOptions": {"NonRecursive": True},
    }


def volume_mounts(volumes: Iterable[Volume], *, writable: bool = True) -> list[Json]:
    return [
        {"Type": "volume", "Source": found.name, "Target": found.target, "ReadOnly": not writable}
        for found in volumes
    ]


def sandbox(spec: SandboxSpec, *, podman: bool = False) -> Json:
    tmpfs_options = "rw,exec,nosuid,nodev,mode=1777"
    if podman:
        # Podman fills a tmpfs with the image's files, which root owns, and may ignore its mode.
        tmpfs_options += ",U"  # Makes the sandbox's user the owner of the tmpfs.
    mounts = [_mount(bind) for bind in spec.binds]
    host_config: Json = {
        **confinement(spec.limits),
        "NetworkMode": "none",
        "IpcMode": "private",
        "Init": True,
        "Sysctls": spec.sysctls,
        "ExtraHosts": [f"{name}:127.0.0.1" for name in (HOSTNAME, *spec.local_names)],
        "Tmpfs": dict.fromkeys(spec.memory_folders, tmpfs_options),
        "Mounts": [
            *mounts,
            *volume_mounts(spec.volumes),
            *volume_mounts(spec.addons, writable=False),
        ],
    }
    if podman and all(bind.target != _PODMANS_SECRETS for bind in spec.binds):
        host_config["Tmpfs"] |= {_PODMANS_SECRETS: "ro,notmpcopyup"}
    if not podman:  # With no network, Podman refuses these, and leaves the image's resolv.conf.
        options = [f"{name}:{value}" for name, value in RESOLVER_OPTIONS.items()]
        host_config |= {"Dns": [NAME_SERVER], "DnsSearch": ["."], "DnsOptions": options}
    if spec.runtime:
        host_config["Runtime"] = spec.runtime
    return {
        "Image": spec.image,
        "Entrypoint": list(spec.command),
        "Cmd": [],
        # The engine would run an image's health check outside the `confine` program.
        "Healthcheck": {"Test": ["NONE"]},
        "User": "{}:{}".format(*spec.user),
        "Hostname": HOSTNAME,
        "WorkingDir": "/",
        "Env": assignments(spec.variables),
        "Labels": dict(spec.labels),
        # These are anonymous volumes, which are removed with the container.
        "Volumes": {folder: {} for folder in spec.temporary_folders},
        # The relay exits when its input ends, so the container cannot outlive its supervisor.
        "OpenStdin": True,
        "StdinOnce": True,
        "HostConfig": host_config,
    }


def shared_namespaces(sandbox_name: str) -> Json:
    return {
        "NetworkMode": f"container:{sandbox_name}",
        # This container's processes then die with the sandbox, however the sandbox ends.
        "PidMode": f"container:{sandbox_name}",
    }


def service(spec: ServiceSpec, of_image: Json, sandbox_name: str) -> Json:
    return {
        "Image": spec.image,
        "Entrypoint": [*CONFINED, *(of_image.get("Entrypoint") or ())],
        "Cmd": spec.command or of_image.get("Cmd"),
        # The engine would run an image's health check outside the `confine` program.
        "Healthcheck": {"Test": ["NONE"]},
        "Env": assignments(spec.variables),
        "Labels": dict(spec.labels),
        "HostConfig": {
            **confinement(spec.limits),
            **shared_namespaces(sandbox_name),
            "CapAdd": _SERVICE_CAPABILITIES,
            "Mounts": volume_mounts([spec.confiner], writable=False),
        },
    }
