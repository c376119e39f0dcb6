"""What an engine says that it is and can do. Pure."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from sandgate.config.schema import Limits
from sandgate.errors import UsageError
from sandgate.records import Json
from sandgate.sandbox.endpoint import Endpoint

_USUAL_PORTS = (2375, 2376)


class Capabilities(NamedTuple):
    version: str
    podman: bool
    rootless: bool
    selinux: bool
    user: tuple[int, int]  # The ids inside that stand for the user.
    memory: int
    cpus: int
    unenforced: tuple[str, ...]
    tcp_ports: tuple[int, ...]  # Where it is known to listen.
    cannot_share: str

    @classmethod
    def read(cls, endpoint: Endpoint, info: Json) -> Capabilities:
        options = " ".join(info.get("SecurityOptions") or ())
        rootless, podman = "name=rootless" in options, "BuildahVersion" in info
        desktop = sys.platform == "linux" and info.get("OperatingSystem") == "Docker Desktop"
        features = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "pids": "PidsLimit"}
        no_cgroups = info.get("CgroupDriver") == "none" or (
            rootless and info.get("CgroupVersion") == "1"
        )
        warned = re.findall(r"API is accessible on \S+:(\d+)", " ".join(info.get("Warnings") or ()))
        named = urlsplit(endpoint.url).port if endpoint.url.startswith("tcp:") else None
        remapped = "the engine remaps user ids" if "name=userns" in options else ""
        return cls(
            info.get("ServerVersion", ""),
            podman,
            rootless,
            "name=selinux" in options,
            (0, 0) if rootless or desktop else (os.getuid(), os.getgid()),
            info.get("MemTotal") or 0,
            info.get("NCPU") or 1,
            # Podman reports no CPU quota whether it has one or not.
            tuple(
                limit
                for limit, key in features.items()
                if no_cgroups or not (info.get(key) or (podman and limit == "cpus"))
            ),
            (*map(int, warned), *([named] if named else [])),
            "the engine is remote" if endpoint.remote else remapped,
        )

    def fit(self, limits: Limits) -> Limits:
        """The limits, with defaults that suit this engine."""
        return limits._replace(
            memory=limits.memory or min(4 * 1024**3, self.memory * 3 // 4 or 1 << 62),
            cpus=min(limits.cpus or 4, self.cpus),
        )


def is_engine_port(port: int, known: Collection[int]) -> bool:
    return port in _USUAL_PORTS or port in known


def refuse_engine_port(port: int, known: Collection[int]) -> None:
    if is_engine_port(port, known):
        raise UsageError(
            f"refusing to open port {port}: it is a container engine's",
            "remove it from the network rules; an engine's API is root on its machine",
        )
