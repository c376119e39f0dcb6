"""Runs before runc creates, enters or deletes a container. Its arguments are runc's."""

import json
import re
import resource
import sys
from pathlib import Path
from typing import Any

import certificates
import ownership

# The sandbox's proxy and key broker, in a variable that was passed on from there.
_IN_SANDBOX = re.compile(r"//127\.0\.0\.1:(?=778[01]\b)")
_FROM_HERE = "//198.18.0.1:"


def fit_process(process: dict[str, Any], trusts_gate: bool) -> None:
    """For a container's first process, and for each one of `docker exec` and of a health check."""
    variables = [_IN_SANDBOX.sub(_FROM_HERE, variable) for variable in process.get("env", [])]
    process["env"] = certificates.with_variables(variables) if trusts_gate else variables
    for limit in process.get("rlimits") or ():  # None can be raised from here.
        most = resource.getrlimit(getattr(resource, limit["type"], resource.RLIMIT_CPU))[1] % 2**64
        limit |= {"soft": min(limit["soft"], most), "hard": min(limit["hard"], most)}


def before_create(name: str, file: Path) -> None:
    config = json.loads(file.read_bytes())
    trusting = certificates.mount_for(config, file.parent)
    fit_process(config["process"], bool(trusting))
    for mount in config["mounts"]:
        if mount.get("type") == "sysfs":  # It cannot be made writable, as --privileged asks.
            mount["options"] = [*(word for word in mount["options"] if word != "rw"), "ro"]
    if trusting:
        config["mounts"].append(trusting)
    file.write_text(json.dumps(config))
    binds = [
        mount for mount in config["mounts"] if mount.get("type") == "bind" and mount is not trusting
    ]
    writable = [Path(mount["source"]) for mount in binds if "ro" not in mount.get("options", ())]
    user = config["process"]["user"]
    ownership.lend(name, writable, user["uid"], user["gid"])


def before_exec(file: Path) -> None:
    process = json.loads(file.read_bytes())
    # containerd runs this in the container's bundle. One that began earlier has no certificates.
    mounts = json.loads(Path("config.json").read_bytes())["mounts"]
    fit_process(process, any(mount["destination"] == certificates.FOLDER for mount in mounts))
    file.write_text(json.dumps(process))


def option(name: str) -> Path:
    return Path(sys.argv[sys.argv.index(name) + 1])


if "--bundle" in sys.argv:
    before_create(sys.argv[-1], option("--bundle") / "config.json")
elif "--process" in sys.argv:
    before_exec(option("--process"))
else:
    ownership.take_back(sys.argv[-1])
