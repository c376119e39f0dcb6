"""Checks for `doctor`: the common problems of an engine that does answer, each with its fix."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from sandgate.backends.docker import advice, products
from sandgate.backends.docker.discovery import docker_config
from sandgate.backends.docker.facts import EngineFacts
from sandgate.base import logs, system
from sandgate.base.checks import Check
from sandgate.base.units import show_duration, show_size

if TYPE_CHECKING:
    from sandgate.config.schema import Settings

# An agent uses up to 1 GB, and by default a sandbox gets at most three quarters of the engine's
# memory.
_ENOUGH_MEMORY = 3 * 1024**3
_CLOCK_TOLERANCE = 120
_ENOUGH_IDS = 65536
# The folders that Docker Desktop and a Podman machine share by default, besides the user's home.
_SHARED_ON_MAC = ("/Users", "/Volumes", "/private", "/tmp", "/var/folders")


def _check_any_engine(facts: EngineFacts) -> Iterator[Check]:
    info = facts.info
    if info.get("OSType") == "windows":
        remedy = "choose `Switch to Linux containers` in Docker Desktop's menu"
        yield Check("containers", "fail", "the engine runs Windows containers", remedy)
    if facts.product == products.SNAP:
        yield Check("snap", "warn", "Docker comes from a snap", advice.LEAVE_SNAP)
    if info.get("Driver") == "vfs":
        remedy = "install fuse-overlayfs, and reset the engine's storage, which deletes its volumes"
        yield Check("storage", "warn", "the vfs driver copies the image at each start", remedy)
    with suppress(ValueError):
        drift = abs(datetime.fromisoformat(info.get("SystemTime", "")).timestamp() - time.time())
        if drift > _CLOCK_TOLERANCE:
            detail = f"the engine's is off by {show_duration(drift)}, which breaks TLS and dates"
            yield Check("clock", "warn", detail, "restart the engine; it drifts while asleep")


def _check_virtual_machine(facts: EngineFacts, settings: Settings) -> Iterator[Check]:
    product, memory = facts.product, facts.capabilities.memory
    if product.to_add_memory and 0 < memory < _ENOUGH_MEMORY:
        yield Check(
            "memory", "warn", f"{product.name} has {show_size(memory)}", product.to_add_memory
        )
    shared = [Path.home()]
    if system.is_mac() and product != products.COLIMA:
        shared += map(Path, _SHARED_ON_MAC)
    for mount in settings.mounts if product.to_share_folder else ():
        if not any(mount.source.is_relative_to(folder) for folder in shared):
            detail = f"by default, {product.name} cannot see {mount.source}"
            yield Check("file-sharing", "warn", detail, product.to_share_folder)


def _check_rootless_podman(facts: EngineFacts) -> Iterator[Check]:
    if not facts.rootless_podman:
        return
    ranges = (facts.rootless_podman.get("idMappings") or {}).get("uidmap") or ()
    if sum(found["size"] for found in ranges) < _ENOUGH_IDS:
        yield Check("user-ids", "fail", "Podman has too few", advice.ADD_SUBORDINATE_IDS)
    if system.stops_services_at_logout():
        detail = "a detached agent ends when you log out"
        yield Check("linger", "warn", detail, "run `loginctl enable-linger`")


def _check_credential_helper() -> Iterator[Check]:
    """Warn if `credsStore` names a missing program, as it does after Docker Desktop is removed."""
    file = docker_config() / "config.json"
    with logs.ignoring(OSError, ValueError, KeyError, TypeError):
        store = json.loads(file.read_bytes())["credsStore"]
        if store and not shutil.which(f"docker-credential-{store}"):
            detail = f"docker-credential-{store} is not installed, so pulls have no login"
            yield Check("registry-login", "warn", detail, f"remove `credsStore` from {file}")


def find(facts: EngineFacts, settings: Settings) -> Iterator[Check]:
    yield from _check_any_engine(facts)
    yield from _check_virtual_machine(facts, settings)
    yield from _check_rootless_podman(facts)
    yield from _check_credential_helper()
