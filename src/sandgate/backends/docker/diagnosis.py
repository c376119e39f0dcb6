"""What `doctor` says about Docker or Podman."""

from __future__ import annotations

import re
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from sandgate.backends.capabilities import Capabilities, is_engine_port
from sandgate.backends.docker import images, replies
from sandgate.backends.docker.api import Api
from sandgate.checks import Check, warn_if
from sandgate.config.endpoint import Endpoint
from sandgate.text import count

if TYPE_CHECKING:
    from sandgate.config.schema import Settings
    from sandgate.images.recipe import Recipe

_OLD_DAYS = 30


def _listening_ports() -> set[int]:
    """From the kernel's table, so that nothing is dialled."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            for port in re.findall(r":(\w{4}) \w+:0000 0A", Path(table).read_text()):
                ports.add(int(port, 16))
    return ports


def _runs_as_root(api: Api) -> bool:
    """Whether the process behind a local socket is root's, whatever it claims."""
    if api.endpoint.remote or not hasattr(socket, "SO_PEERCRED"):
        return False
    with api.dialler.dial() as sock:
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _, user, _ = memoryview(credentials).cast("i")
    return user == 0


def _rootless(api: Api, capabilities: Capabilities) -> Check:
    if capabilities.rootless and not _runs_as_root(api):
        return Check("rootless", "pass", "it runs as an ordinary user")
    remedy = "a rootless engine, or `runtime: runsc`, limits what an escape gains"
    return Check("rootless", "warn", "it runs as root, or in a VM", remedy)


def _tcp(endpoint: Endpoint, capabilities: Capabilities) -> Check:
    ports = set() if endpoint.certificates else set(capabilities.api_ports)
    if not endpoint.remote:
        ports |= {port for port in _listening_ports() if is_engine_port(port, ())}
    if not ports:
        return Check("tcp", "pass", "no unprotected TCP port was seen")
    remedy = "remove the tcp:// host from the engine's settings, and use ssh://"
    return Check("tcp", "warn", f"it seems to listen on TCP port {min(ports)}", remedy)


def _cgroups(capabilities: Capabilities, version: object) -> Check:
    if not capabilities.unenforced:
        return Check("cgroups", "pass", f"version {version}")
    remedy = "use cgroup v2, and have systemd delegate cpu, memory and pids"
    return Check("cgroups", "warn", f"cannot limit {', '.join(capabilities.unenforced)}", remedy)


def _image(api: Api, recipe: Recipe) -> Check:
    built = images.find(api, recipe.project.tag)
    if not built:
        remedy = "run `sandgate build`, or let the first start do it"
        return Check("image", "warn", "not built yet", remedy)
    base = api.find(f"/images/{recipe.base.tag}/json")
    made = datetime.fromisoformat(base["Created"] if base else built.created)
    days = int(time.time() - made.timestamp()) // 86400
    detail = f"{count(days, 'day')} old"
    return warn_if(days > _OLD_DAYS, "image", detail, "run `sandgate build --update`")


def checks(api: Api, settings: Settings, recipe: Recipe) -> Iterator[Check]:
    info = api.call("GET", "/info")
    capabilities = replies.capabilities(api.endpoint, info)
    yield _rootless(api, capabilities)
    yield _tcp(api.endpoint, capabilities)
    yield _cgroups(capabilities, info.get("CgroupVersion"))
    if settings.runtime and settings.runtime not in (info.get("Runtimes") or ()):
        detail = f"the engine has no {settings.runtime}"
        yield Check("runtime", "fail", detail, "install it, or remove `runtime`")
    yield _image(api, recipe)
