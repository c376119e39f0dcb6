"""Runs before runc creates, enters or deletes a container. Its arguments are runc's."""

import json
import re
import resource
import sys
from pathlib import Path
from typing import Any

import ownership

# The sandbox's proxy and key broker, in a variable that was passed on from there.
_IN_SANDBOX = re.compile(r"//127\.0\.0\.1:(?=778[01]\b)")
_FROM_HERE = "//198.18.0.1:"
_CERTIFICATES = Path("/sandgate/engine/certificates.crt")  # Once the gate opens any TLS.
_CERTIFICATES_THERE = "/dev/sandgate-certificates.crt"  # Elsewhere, a build would keep a trace.
_NAMING_CERTIFICATES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)


def fit_process(process: dict[str, Any], trusts_gate: bool) -> None:
    """For a container's first process, and for each one of `docker exec` and of a health check."""
    variables = [_IN_SANDBOX.sub(_FROM_HERE, variable) for variable in process.get("env", [])]
    if trusts_gate:
        variables = [old for old in variables if old.split("=")[0] not in _NAMING_CERTIFICATES]
        variables += [f"{name}={_CERTIFICATES_THERE}" for name in _NAMING_CERTIFICATES]
    process["env"] = variables
    for limit in process.get("rlimits") or ():  # None can be raised from here.
        most = resource.getrlimit(getattr(resource, limit["type"], resource.RLIMIT_CPU))[1] % 2**64
        limit |= {"soft": min(limit["soft"], most), "hard": min(limit["hard"], most)}


def before_create(name: str, file: Path) -> None:
    config = json.loads(file.read_bytes())
    trusts_gate = _CERTIFICATES.exists()
    fit_process(config["process"], trusts_gate)
    for mount in config["mounts"]:
        if mount.get("type") == "sysfs":  # It cannot be made writable, as --privileged asks.
            mount["options"] = [*(word for word in mount["options"] if word != "rw"), "ro"]
    if trusts_gate:
        mount = {"type": "bind", "source": str(_CERTIFICATES), "destination": _CERTIFICATES_THERE}
        config["mounts"].append(mount | {"options": ["bind"]})
    file.write_text(json.dumps(config))
    binds = [mount for mount in config["mounts"] if mount.get("type") == "bind"]
    writable = [Path(mount["source"]) for mount in binds if "ro" not in mount.get("options", ())]
    user = config["process"]["user"]
    ownership.lend(name, writable, user["uid"], user["gid"])


def before_exec(file: Path) -> None:
    process = json.loads(file.read_bytes())
    # containerd runs this in the container's bundle. One that began earlier has no certificates.
    mounts = json.loads(Path("config.json").read_bytes())["mounts"]
    fit_process(process, any(mount["destination"] == _CERTIFICATES_THERE for mount in mounts))
    file.write_text(json.dumps(process))


def option(name: str) -> Path:
    return Path(sys.argv[sys.argv.index(name) + 1])


if "--bundle" in sys.argv:
    before_create(sys.argv[-1], option("--bundle") / "config.json")
elif "--process" in sys.argv:
    before_exec(option("--process"))
else:
    ownership.take_back(sys.argv[-1])
