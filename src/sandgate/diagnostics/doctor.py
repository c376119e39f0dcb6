"""Checks this machine, and names the fix for whatever is wrong. It changes nothing."""

from __future__ import annotations

import os
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from sandgate.checks import Check
from sandgate.config.load import load
from sandgate.config.schema import Settings
from sandgate.errors import SandgateError
from sandgate.git.commands import MIN_VERSION
from sandgate.home import Home
from sandgate.report import Reporter
from sandgate.sandbox import image, leftovers
from sandgate.sandbox.capabilities import Capabilities, is_engine_port
from sandgate.sandbox.endpoint import discover, endpoint_of
from sandgate.sandbox.engine import Engine
from sandgate.text import count
from sandgate.units import show_size
from sandgate.workspace.model import Workspace

_OLD_DAYS = 30
_ROOM = 5 * 1024**3


def _unless(name: str, trouble: object, detail: str, fix: str) -> Check:
    return Check(name, "warn", detail, fix) if trouble else Check(name, "pass", detail)


def _git() -> Check:
    fix = "install git {}.{} or later".format(*MIN_VERSION)
    if not shutil.which("git"):
        return Check("git", "fail", "not installed", fix)
    import git

    version = git.Git().version_info
    detail = ".".join(map(str, version))
    return (
        Check("git", "pass", detail)
        if version >= MIN_VERSION
        else Check("git", "fail", detail, fix)
    )


def _listening() -> set[int]:
    """From the kernel's table, so that nothing is dialled."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            ports |= {
                int(port, 16)
                for port in re.findall(r":(\w{4}) \w+:0000 0A", Path(table).read_text())
            }
    return ports


def _runs_as_root(engine: Engine) -> bool:
    """Whether the process behind a local socket is root's, whatever it claims."""
    if engine.endpoint.remote or not hasattr(socket, "SO_PEERCRED"):
        return False
    with engine.dial() as sock:
        return (
            memoryview(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("i")[1] == 0
        )


def _engine(home: Home, engine: Engine, settings: Settings) -> Iterator[Check]:
    endpoint, info = engine.endpoint, engine.call("GET", "/info")
    capabilities = Capabilities.read(endpoint, info)
    kind = "Podman" if capabilities.podman else "Docker"
    yield Check(
        "engine",
        "pass",
        f"{kind} {capabilities.version} at {endpoint.url}, from {endpoint.chosen_by}",
    )
    rootless = capabilities.rootless and not _runs_as_root(engine)
    detail = "it runs as an ordinary user" if rootless else "it runs as root, or in a VM"
    yield _unless(
        "rootless",
        not rootless,
        detail,
        "a rootless engine, or `runtime: runsc`, limits what an escape gains",
    )
    local = (
        set() if endpoint.remote else {port for port in _listening() if is_engine_port(port, ())}
    )
    ports = sorted(local | set(() if endpoint.certificates else capabilities.tcp_ports))
    detail = (
        f"it seems to listen on TCP port {ports[0]}"
        if ports
        else "no unprotected TCP port was seen"
    )
    yield _unless(
        "tcp", ports, detail, "remove the tcp:// host from the engine's settings, and use ssh://"
    )
    detail = (
        f"cannot limit {', '.join(capabilities.unenforced)}"
        if capabilities.unenforced
        else f"version {info.get('CgroupVersion')}"
    )
    yield _unless(
        "cgroups",
        capabilities.unenforced,
        detail,
        "use cgroup v2, and have systemd delegate cpu, memory and pids",
    )
    if settings.runtime and settings.runtime not in (info.get("Runtimes") or ()):
        yield Check(
            "runtime",
            "fail",
            f"the engine has no {settings.runtime}",
            "install it, or remove `runtime`",
        )
    if built := image.inspect(engine, image.layers(home, settings, capabilities.user)[1].tag):
        base = engine.find(f"/images/{image.layers(home, settings, capabilities.user)[0].tag}/json")
        made = datetime.fromisoformat(base["Created"] if base else built.created)
        days = int(time.time() - made.timestamp()) // 86400
        yield _unless(
            "image", days > _OLD_DAYS, f"{count(days, 'day')} old", "run `sandgate build --update`"
        )
    else:
        yield Check(
            "image", "warn", "not built yet", "run `sandgate build`, or let the first start do it"
        )
    found = leftovers.find(home, Reporter())
    yield _unless("leftovers", found, count(len(found), "leftover"), "run `sandgate gc`")


def examine(home: Home, ws: Workspace | None, project: Path | None) -> Iterator[Check]:
    yield _git()
    settings = Settings()
    try:
        loaded = load(home, project)
        settings = loaded.settings
        yield _unless(
            "settings",
            loaded.warnings,
            " ".join(loaded.warnings) or "valid",
            "run `sandgate trust`",
        )
    except SandgateError as error:
        yield Check("settings", "fail", error.cause, error.hint)
    try:
        yield from _engine(home, Engine(endpoint_of(ws) if ws else discover(home)), settings)
    except SandgateError as error:
        yield Check("engine", "fail", error.cause, error.hint)
    folders = (settings.work_dir or home.default_work_dir, home.state)
    free = min(
        shutil.disk_usage(next(filter(os.path.exists, (f, *f.parents)))).free for f in folders
    )
    yield _unless(
        "disk", free < _ROOM, f"{show_size(free)} free", "free some space; `sandgate gc` may help"
    )
