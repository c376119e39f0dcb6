"""What `doctor` says about Docker or Podman."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from sandgate.backends.capabilities import Capabilities, engine_ports
from sandgate.backends.docker import advice, images, troubles
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.facts import EngineFacts
from sandgate.base import system
from sandgate.base.checks import Check, warn_if
from sandgate.base.serialization import Json
from sandgate.base.text import count
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:
    from sandgate.config.schema import Settings
    from sandgate.images.recipe import Recipe

_OLD_DAYS = 30
_REPORTED_FIELDS = (
    *("ServerVersion", "OperatingSystem", "KernelVersion", "Architecture", "NCPU", "MemTotal"),
    *("Driver", "CgroupDriver", "CgroupVersion", "DefaultRuntime", "SecurityOptions"),
)


def _runs_as_root(api: Api) -> bool:
    """Whether root is at the other end of the engine's socket, even if it claims to be rootless."""
    if api.endpoint.remote:
        return False
    with api.dialler.dial() as sock:
        return system.peer_is_root(sock)


def _check_rootless(api: Api, capabilities: Capabilities) -> Check:
    if capabilities.rootless and not _runs_as_root(api):
        return Check("rootless", "pass", "the engine runs as an ordinary user")
    remedy = (
        "this is usual. For a second line of defence, use a rootless engine, or install gVisor"
        " and put `runtime: runsc` in your settings"
    )
    return Check("rootless", "warn", "the engine runs as root, here or in its VM", remedy)


def _check_tcp(endpoint: Endpoint, capabilities: Capabilities) -> Check:
    ports = set() if endpoint.certificates else set(capabilities.api_ports)
    if not endpoint.remote:
        ports |= system.listening_ports() & engine_ports(())
    if not ports:
        return Check("tcp", "pass", "no unprotected TCP port was seen")
    remedy = "remove the tcp:// host from the engine's settings, and use ssh://"
    return Check("tcp", "warn", f"it seems to listen on TCP port {min(ports)}", remedy)


def _check_cgroups(capabilities: Capabilities, version: object) -> Check:
    if not capabilities.unenforced:
        return Check("cgroups", "pass", f"version {version}")
    return Check(
        "cgroups", "warn", f"cannot limit {', '.join(capabilities.unenforced)}", advice.DELEGATE
    )


def _check_image(api: Api, recipe: Recipe) -> Check:
    built = images.find(api, recipe.project.tag)
    if not built:
        remedy = "run `sandgate build`, or let the first start do it"
        return Check("image", "warn", "not built yet", remedy)
    base = api.find(f"/images/{recipe.base.tag}/json")
    made = datetime.fromisoformat(base["Created"] if base else built.created)
    days = int(time.time() - made.timestamp()) // 86400
    detail = f"{count(days, 'day')} old"
    return warn_if(days > _OLD_DAYS, "image", detail, "run `sandgate build --update`")


def description(facts: EngineFacts) -> Json:
    """Only chosen fields of the engine's info, since the rest may hold a proxy's password."""
    return {"product": facts.product.name} | {
        name: facts.info.get(name) for name in _REPORTED_FIELDS
    }


def checks(api: Api, facts: EngineFacts, settings: Settings, recipe: Recipe) -> Iterator[Check]:
    info, capabilities = facts.info, facts.capabilities
    yield _check_rootless(api, capabilities)
    yield _check_tcp(api.endpoint, capabilities)
    yield _check_cgroups(capabilities, info.get("CgroupVersion"))
    if settings.runtime and settings.runtime not in (info.get("Runtimes") or ()):
        detail = f"the engine has no {settings.runtime}"
        yield Check("runtime", "fail", detail, "install it, or remove `runtime`")
    yield from troubles.find(facts, settings)
    yield _check_image(api, recipe)
