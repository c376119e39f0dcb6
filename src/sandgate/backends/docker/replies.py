"""What the engine's JSON says, in the back ends' common terms. Pure."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from sandgate.backends.base import Inspection, MountInfo
from sandgate.backends.capabilities import Capabilities
from sandgate.backends.docker import products
from sandgate.backends.spec import ResourceLimits
from sandgate.base import system
from sandgate.base.container_paths import ROOT_LINK
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

PODMAN = "Podman"
_CONTROLLERS = {"memory": "memory", "cpus": "cpu", "pids": "pids"}
_LIMIT_FLAGS = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "pids": "PidsLimit"}


def is_rootless(info: Json) -> bool:
    return "name=rootless" in " ".join(info.get("SecurityOptions") or ())


def _unenforced(info: Json, controllers: Collection[str] | None) -> tuple[str, ...]:
    if info.get("CgroupDriver") == "none" or (
        is_rootless(info) and info.get("CgroupVersion") == "1"
    ):
        return tuple(_LIMIT_FLAGS)
    if controllers is not None:
        return tuple(limit for limit, name in _CONTROLLERS.items() if name not in controllers)
    podman = products.is_podman(info)
    lacking = [limit for limit, flag in _LIMIT_FLAGS.items() if not info.get(flag)]
    # Podman reports no CPU quota whether it has one or not.
    return tuple(limit for limit in lacking if not (podman and limit == "cpus"))


def _api_ports(endpoint: Endpoint, info: Json) -> tuple[int, ...]:
    warnings = " ".join(info.get("Warnings") or ())
    ports = [int(port) for port in re.findall(r"API is accessible on \S+:(\d+)", warnings)]
    url_port = urlsplit(endpoint.url).port if endpoint.scheme == "tcp" else None
    return (*ports, url_port) if url_port else tuple(ports)


def capabilities(
    endpoint: Endpoint, info: Json, controllers: Collection[str] | None = None
) -> Capabilities:
    """`controllers` are the cgroup controllers that a rootless Podman has been delegated."""
    rootless, podman = is_rootless(info), products.is_podman(info)
    desktop = products.described_by(endpoint, info) == products.DESKTOP
    as_root = rootless or (desktop and system.desktop_shares_as_root())
    return Capabilities(
        product=PODMAN if podman else "Docker",
        version=info.get("ServerVersion", ""),
        user=(0, 0) if as_root else (os.getuid(), os.getgid()),
        memory=info.get("MemTotal") or 0,
        cpus=info.get("NCPU") or 1,
        rootless=rootless,
        unenforced=_unenforced(info, controllers),
        api_ports=_api_ports(endpoint, info),
    )


def has_labels(listed: Json, wanted: Mapping[str, str]) -> bool:
    """Whether a listed object has all of the wanted labels.

    Podman joins some filters with "or", so a list that it has filtered must be checked again.
    """
    return wanted.items() <= (listed.get("Labels") or {}).items()


def target_of(mount: Json) -> str:
    """The path of a mount in the container, without the ROOT_LINK prefix used for Podman."""
    destination: str = mount["Destination"]
    is_through_link = destination.startswith(f"{ROOT_LINK}/")
    return destination.removeprefix(ROOT_LINK) if is_through_link else destination


def _mounts(container: Json) -> list[MountInfo]:
    mounts = []
    for mount in sorted(container["Mounts"], key=target_of):
        source = mount.get("Name") or mount.get("Source", "")
        target, kind = target_of(mount), mount["Type"]
        mounts.append(MountInfo(target, kind, source, "writable" if mount["RW"] else "read-only"))
    for target in container["HostConfig"].get("Tmpfs") or ():
        mounts.append(MountInfo(target, "tmpfs", "", "writable"))
    return mounts


def account(container: Json) -> Inspection:
    host, config = container["HostConfig"], container["Config"]
    # Podman lists what it dropped; Docker repeats the word ALL.
    dropped = {name.upper() for name in host.get("CapDrop") or ()}
    defaults = [] if "ALL" in dropped or len(dropped) > 9 else ["the engine's defaults"]
    quota, period = host.get("CpuQuota") or 0, host.get("CpuPeriod") or 100_000
    return Inspection(
        container=container["Name"].lstrip("/"),
        image=config["Image"],
        image_id=container["Image"],
        runtime=host.get("Runtime"),
        user=config["User"],
        read_only_root=host["ReadonlyRootfs"],
        privileged=host["Privileged"],
        security_options=host.get("SecurityOpt") or [],
        capabilities=[*defaults, *(host.get("CapAdd") or ())],
        devices=[device["PathOnHost"] for device in host.get("Devices") or ()],
        mounts=_mounts(container),
        variables=sorted(pair.partition("=")[0] for pair in config["Env"]),
        network_mode=host["NetworkMode"],
        limits=ResourceLimits(
            memory=host.get("Memory") or None,
            cpus=quota / period if quota > 0 else None,
            pids=max(host.get("PidsLimit") or 0, 0) or None,
        ),
    )
