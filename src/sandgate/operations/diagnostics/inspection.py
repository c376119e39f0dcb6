"""`inspect`: what a sandbox has been given, read back from the engine.

Sandgate's own request is not the source, since an engine may not have applied all of it.
"""

from __future__ import annotations

import os
import re
from typing import Literal

from sandgate.backends import registry
from sandgate.backends.base import Backend, Inspection, MountInfo
from sandgate.backends.spec import ENGINE_SYSTEM_CALLS, INNER_ENGINE
from sandgate.base.container_paths import PYTHON
from sandgate.base.serialization import Json, to_plain
from sandgate.base.units import show_dollars, show_duration, show_size
from sandgate.config import env_files
from sandgate.config.addresses import BROKER_PORT
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import showing
from sandgate.gateway.credentials import keys, sources
from sandgate.operations.access import reach
from sandgate.operations.context import Context
from sandgate.sandbox.client import entry
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.supervisor import inner_engine
from sandgate.workspace.model import Workspace

_IN_EVERY_CONTAINER = re.compile(
    r"/|/(proc|sys|dev)(/.*)?|/etc/(hosts|hostname|resolv\.conf)"
    r"|(/usr)?/sbin/docker-init|/run(/podman-init|/\.containerenv)?"
)
_POST = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], b'')"
_RELAXED = (
    f"It may call {', '.join(ENGINE_SYSTEM_CALLS)}. So the agent can be root of a user namespace,"
    " and reach the kernel's code for mounts, overlays, bridges and firewalls.",
    "It starts as root with SETUID and SETGID, and gives up all three before the agent can reach it.",
    "Its /proc and /sys are not masked. They stay closed to all but the host's root, which it is not.",
    "AppArmor, SELinux and Landlock do not confine it.",
    "It has its own allowance of memory, CPU and processes, as large as the sandbox's.",
)


def _sockets(session: Session, account: Inspection) -> list[str]:
    bound = [mount.target for mount in account.mounts if mount.type in ("bind", "engine")]
    search = ["find", *bound, "/run", "-maxdepth", "4", "-type", "s", "-print0"]
    return os.fsdecode(session.control.run(search, limit=1 << 20).out).split("\0")[:-1]


def _added_by_engine(session: Session, account: Inspection) -> list[MountInfo]:
    """Mounts that the sandbox has but the engine does not report, as from Podman's mounts.conf."""
    table = os.fsdecode(session.control.run(["cat", "/proc/mounts"], limit=1 << 20).out)
    listed, added = {mount.target for mount in account.mounts}, []
    for row in re.finditer(r"^\S+ (\S+) \S+ (r[ow])\b", table, re.MULTILINE):
        target = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), row[1])
        if target not in listed and not _IN_EVERY_CONTAINER.fullmatch(target):
            listed.add(target)
            mode: Literal["writable", "read-only"] = "writable" if row[2] == "rw" else "read-only"
            added.append(MountInfo(target, "engine", "the engine's own settings", mode))
    return added


def _inner_engine(session: Session, backend: Backend, loaded: LoadedSettings) -> Json | None:
    """Describe the inner engine. This starts it, since only then can its container be inspected."""
    if not session.info.has_engine:
        return None
    start = f"http://127.0.0.1:{BROKER_PORT}/{inner_engine.PATH}"
    session.control.run([PYTHON, "-I", "-c", _POST, start])
    account = backend.instance(f"{session.info.container}-{INNER_ENGINE}").account()
    account.security_options = [
        "seccomp=Sandgate's own" if option.startswith("seccomp=") else option
        for option in account.security_options
    ]
    images = loaded.settings.containers.images
    return {**to_plain(account), "images": images, "relaxes": _RELAXED}


def of_session(session: Session, loaded: LoadedSettings) -> Json:
    """Describe the session's sandbox, in the form that `inspect --json` prints."""
    ws, configured = session.ws.reread(), loaded.settings.limits
    backend = registry.backend_for(ws.home, ws)
    account = backend.instance(session.info.container).account()
    account.mounts += _added_by_engine(session, account)
    enforced = account.limits
    return {
        **to_plain(account),
        "engine": backend.endpoint.url,
        "sockets": _sockets(session, account),
        "keys": [sources.summary(key) for key in keys.all_keys(ws.home, loaded.settings).values()],
        "env_file": sorted(env_files.read(loaded, {}).values),
        "host_mcp": {
            name: {"server": server.url or server.host_command[0], "tools": server.tools}
            for name, server in loaded.settings.mcp.items()
            if server.is_on_host
        },
        "policy": [
            {
                "path": ceiling.path,
                "ceilings": {r["key"]: r["value"] for r in showing.rows(ceiling)},
            }
            for ceiling in loaded.settings.ceilings
        ],
        "with": [{"original": each.original, "inside": each.inside} for each in ws.read_members()],
        "copy": loaded.settings.copy,
        "containers": _inner_engine(session, backend, loaded),
        "network": reach.describe(ws, loaded),
        "limits": {
            "memory": enforced.memory and show_size(enforced.memory),
            "cpus": enforced.cpus,
            "pids": enforced.pids,
            "time": configured.time and show_duration(configured.time),
            "disk": configured.disk and show_size(configured.disk),
            "egress": configured.egress and show_size(configured.egress),
            "spend": configured.spend and show_dollars(configured.spend),
            "tokens": configured.tokens,
        },
    }


def inspect(context: Context, ws: Workspace) -> Json:
    loaded = context.settings_for(ws)
    with entry.enter(ws, context.reporter) as session:
        found = of_session(session, loaded)
        session.leave()
    return found
