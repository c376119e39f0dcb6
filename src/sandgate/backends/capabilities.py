"""What an engine is, and what it can do. Pure."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec import Struct

from sandgate.backends.spec import ResourceLimits
from sandgate.errors import UsageError

if TYPE_CHECKING:
    from sandgate.config.schema import Limits

_USUAL_API_PORTS = (2375, 2376)
_DEFAULT_MEMORY = 4 * 1024**3
_DEFAULT_CPUS = 4


class Capabilities(Struct, frozen=True, kw_only=True):
    product: str  # Such as Docker or Podman.
    version: str
    user: tuple[int, int]  # The ids inside that stand for the user.
    memory: int = 0  # 0 if it does not say.
    cpus: int = 1
    rootless: bool = False
    selinux: bool = False
    unenforced: tuple[str, ...] = ()  # The names of the limits that it cannot enforce.
    api_ports: tuple[int, ...] = ()  # The TCP ports at which it is known to listen.
    cannot_share: str = ""  # Why it cannot be given the clone's files, if it cannot.

    def fit(self, limits: Limits) -> ResourceLimits:
        """The limits that this engine can enforce, with defaults that suit it."""
        usual = min(_DEFAULT_MEMORY, self.memory * 3 // 4) if self.memory else _DEFAULT_MEMORY
        cpus = min(limits.cpus or _DEFAULT_CPUS, self.cpus)
        return ResourceLimits(
            memory=None if "memory" in self.unenforced else limits.memory or usual,
            cpus=None if "cpus" in self.unenforced else cpus,
            pids=None if "pids" in self.unenforced else limits.pids,
        )


def is_engine_port(port: int, known: Collection[int]) -> bool:
    return port in _USUAL_API_PORTS or port in known


def refuse_engine_port(port: int, known: Collection[int]) -> None:
    if is_engine_port(port, known):
        raise UsageError(
            f"refusing to open port {port}: it is a container engine's",
            "remove it from the network rules; an engine's API is root on its machine",
        )
