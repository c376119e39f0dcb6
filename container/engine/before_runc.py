"""Adjusts an inner container just before runc creates, enters or deletes it.

`runc.sh` runs this program with runc's own arguments.
"""

import json
import re
import resource
import sys
from pathlib import Path
from typing import Any

import certificates
import ownership

# Matches the address of the sandbox's proxy or key broker, in a variable that was passed on from
# the sandbox. An inner container has its own loopback, so it needs another address for them.
_SANDBOX_LOOPBACK = re.compile(r"//127\.0\.0\.1:(?=778[01]\b)")
_SANDBOX_FROM_CONTAINER = "//198.18.0.1:"


def fit_process(process: dict[str, Any], trusts_gateway: bool) -> None:
    """Adjusts a process's variables and resource limits, so that it can run in an inner container.

    This is done for a container's first process, and for those of `docker exec` and health checks.
    """
    variables = [
        _SANDBOX_LOOPBACK.sub(_SANDBOX_FROM_CONTAINER, variable)
        for variable in process.get("env", [])
    ]
    process["env"] = certificates.with_variables(variables) if trusts_gateway else variables
    for limit in process.get("rlimits") or ():  # No limit can be raised above this process's own.
        most = resource.getrlimit(getattr(resource, limit["type"], resource.RLIMIT_CPU))[1] % 2**64
        limit |= {"soft": min(limit["soft"], most), "hard": min(limit["hard"], most)}


def before_create(name: str, file: Path) -> None:
    config = json.loads(file.read_bytes())
    certificate_mount = certificates.mount_for(config, file.parent)
    fit_process(config["process"], bool(certificate_mount))
    for mount in config["mounts"]:
        # sysfs cannot be mounted writable here, although --privileged asks for that.
        if mount.get("type") == "sysfs":
            mount["options"] = [*(word for word in mount["options"] if word != "rw"), "ro"]
    if certificate_mount:
        config["mounts"].append(certificate_mount)
    file.write_text(json.dumps(config))
    binds = [
        mount
        for mount in config["mounts"]
        if mount.get("type") == "bind" and mount is not certificate_mount
    ]
    writable = [Path(mount["source"]) for mount in binds if "ro" not in mount.get("options", ())]
    user = config["process"]["user"]
    ownership.lend(name, writable, user["uid"], user["gid"])


def before_exec(file: Path) -> None:
    process = json.loads(file.read_bytes())
    # containerd runs this in the container's bundle folder, which has its config.json. A container
    # that started before the gateway opened any TLS has no mount of the certificates.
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
