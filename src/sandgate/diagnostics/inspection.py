"""What a sandbox has been given, read back from the engine and not from our own request."""

from __future__ import annotations

import os

from sandgate.config.load import Loaded
from sandgate.credentials import keys, sources
from sandgate.records import Json
from sandgate.report import Reporter
from sandgate.sandbox import entry, reach
from sandgate.sandbox.control import Session
from sandgate.sandbox.endpoint import endpoint_of
from sandgate.sandbox.engine import Engine
from sandgate.units import show_duration, show_size
from sandgate.workspace.model import Workspace


def of_session(session: Session, loaded: Loaded) -> Json:
    ws, limits = session.ws.reread(), loaded.settings.limits
    engine = Engine(endpoint_of(ws))
    found = engine.call("GET", f"/containers/{session.info['container']}/json")
    host, config = found["HostConfig"], found["Config"]
    mounts = [
        {
            "target": mount["Destination"],
            "type": mount["Type"],
            "source": mount.get("Name") or mount.get("Source", ""),
            "mode": "writable" if mount["RW"] else "read-only",
        }
        for mount in sorted(found["Mounts"], key=lambda mount: mount["Destination"])
    ]
    mounts += [
        {"target": t, "type": "tmpfs", "source": "", "mode": "writable"}
        for t in host.get("Tmpfs") or ()
    ]
    bound = [mount["target"] for mount in mounts if mount["type"] == "bind"]
    search = ["find", *bound, "/run", "-maxdepth", "4", "-type", "s", "-print0"]
    sockets = os.fsdecode(session.control.run(search, limit=1 << 20).out).split("\0")[:-1]
    # Podman lists what it dropped; Docker repeats the word ALL.
    dropped = {name.upper() for name in host.get("CapDrop") or ()}
    defaults = [] if "ALL" in dropped or len(dropped) > 9 else ["the engine's defaults"]
    quota, period = host.get("CpuQuota") or 0, host.get("CpuPeriod") or 100_000
    return {
        "container": found["Name"].lstrip("/"),
        "engine": engine.endpoint.url,
        "image": config["Image"],
        "image_id": found["Image"],
        "runtime": host.get("Runtime"),
        "user": config["User"],
        "read_only_root": host["ReadonlyRootfs"],
        "privileged": host["Privileged"],
        "security_options": host.get("SecurityOpt") or [],
        "capabilities": [*defaults, *(host.get("CapAdd") or ())],
        "devices": [device["PathOnHost"] for device in host.get("Devices") or ()],
        "sockets": sockets,
        "mounts": mounts,
        "variables": sorted(pair.partition("=")[0] for pair in config["Env"]),
        "keys": [sources.summary(key) for key in keys.named(ws.home, loaded.settings).values()],
        "network_mode": host["NetworkMode"],
        "network": reach.describe(ws, loaded),
        "limits": {
            "memory": show_size(host["Memory"]) if host.get("Memory") else None,
            "cpus": quota / period if quota > 0 else None,
            "pids": max(host.get("PidsLimit") or 0, 0) or None,
            "time": limits.time and show_duration(limits.time),
            "disk": limits.disk and show_size(limits.disk),
            "egress": limits.egress and show_size(limits.egress),
        },
    }


def account(ws: Workspace, loaded: Loaded, reporter: Reporter) -> Json:
    with entry.enter(ws, reporter, loaded=loaded) as session:
        found = of_session(session, loaded)
        session.leave()
    return found
