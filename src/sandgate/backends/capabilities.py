"""What an engine is, and what it can do. Pure."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec import Struct

from sandgate.backends.spec import ResourceLimits
from sandgate.base.errors import UsageError
from sandgate.config import defaults

if TYPE_CHECKING:
    from sandgate.config.schema import Limits

_USUAL_API_PORTS = (2375, 2376)


class Capabilities(Struct, frozen=True, kw_only=True):
    product: str  # Such as Docker or Podman.
    version: str
    user: tuple[int, int]  # The uid and gid that the user has inside a container.
    memory: int = 0  # In bytes, or 0 if the engine does not report it.
    cpus: int = 1
    rootless: bool = False
    unenforced: tuple[str, ...] = ()  # The names of the limits that it cannot enforce.
    api_ports: tuple[int, ...] = ()  # The TCP ports at which it is known to listen.
    cannot_set: tuple[str, ...] = ()  # Limits that this kind of engine has no setting for.
    # Whether two sandboxes can mount the same volume, such as an agent's.
    shares_volumes: bool = True
    # Whether add-ons can be installed. A ready-made image has only those that it came with.
    installs: bool = True

    def effective_limits(self, limits: Limits, *, lower_only: bool = False) -> ResourceLimits:
        """The limits that this engine can enforce, with defaults that suit its size.

        With `lower_only`, `limits` can lower the memory below the default, but not raise it.
        """
        default_memory = (
            min(defaults.MEMORY, self.memory * 3 // 4) if self.memory else defaults.MEMORY
        )
        memory = (
            min(limits.memory or default_memory, default_memory)
            if lower_only
            else limits.memory or default_memory
        )
        cpus = min(limits.cpus or defaults.CPUS, self.cpus)
        return ResourceLimits(
            memory=None if "memory" in self.unenforced else memory,
            cpus=None if "cpus" in self.unenforced else cpus,
            pids=None if "pids" in (*self.unenforced, *self.cannot_set) else limits.pids,
        )


def engine_ports(known: Collection[int]) -> set[int]:
    return {*_USUAL_API_PORTS, *known}


def refuse_engine_port(port: int, known: Collection[int]) -> None:
    if port in engine_ports(known):
        raise UsageError(
            f"refusing to open port {port}: it is a container engine's",
            "remove it from the network rules; an engine's API is root on its machine",
        )
