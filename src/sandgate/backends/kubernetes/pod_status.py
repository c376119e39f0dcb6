"""What a pod's status means, in plain words. Pure."""

from __future__ import annotations

import re

from sandgate.backends.base import OUT_OF_MEMORY, Inspection, MountInfo
from sandgate.backends.kubernetes.manifests import MAIN, PREPARE, VARIABLES
from sandgate.backends.spec import ResourceLimits
from sandgate.base.errors import EngineRefusal
from sandgate.base.serialization import Json

# The exit code of `container/commands/pod.py` when it cannot reach the listener.
_LISTENER_UNREACHABLE = 3
_CANNOT_PULL = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CANNOT_CREATE = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_PULL_HINT = (
    "check that the nodes can reach that registry, and engine.kubernetes.pull_secret;"
    " if the registry has lost Sandgate's image, `sandgate build AGENT` pushes it again"
)
_UNITS = {"m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def containers(pod: Json) -> dict[str, Json]:
    status = pod["status"]
    every = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return {each["name"]: each for each in every}


def _state(pod: Json, container: str, name: str) -> Json | None:
    found: Json | None = containers(pod).get(container, {}).get("state", {}).get(name)
    return found


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def addresses(pod: Json) -> list[str]:
    return [each["ip"] for each in pod["status"].get("podIPs", ())]


def is_running(pod: Json) -> bool:
    return _state(pod, MAIN, "running") is not None and bool(addresses(pod))


def has_ended(pod: Json) -> bool:
    return _state(pod, MAIN, "terminated") is not None or pod["status"].get("phase") == "Failed"


def ending(pod: Json | None) -> str:
    """Why the cluster has ended the pod, or "" if it has not."""
    if not pod:
        return "its pod was deleted"
    disruption = _condition(pod, "DisruptionTarget")
    if pod["status"].get("reason") == "Evicted" or disruption.get("status") == "True":
        return f"the cluster evicted its pod: {pod['status'].get('message') or disruption.get('message')}".strip()
    if (_state(pod, MAIN, "terminated") or {}).get("reason") == "OOMKilled":
        return OUT_OF_MEMORY
    return "its pod was deleted" if pod["metadata"].get("deletionTimestamp") else ""


def waiting_for(pod: Json) -> str:
    scheduling = _condition(pod, "PodScheduled")
    if scheduling.get("status") != "True":
        return f"a node: {scheduling['message']}" if "message" in scheduling else "a node"
    return "its node to attach the claim, pull the image and start it"


def _container_failure(name: str, status: Json) -> EngineRefusal | None:
    waiting, ended = (status.get("state", {}).get(key, {}) for key in ("waiting", "terminated"))
    if waiting.get("reason") in _CANNOT_PULL:
        return EngineRefusal(
            f"the node cannot pull {status['image']}: {waiting.get('message')}", _PULL_HINT
        )
    if waiting.get("reason") in _CANNOT_CREATE:
        return EngineRefusal(
            f"the node cannot start {name}: {waiting.get('message')}", "ask the cluster's admin"
        )
    if (name, ended.get("exitCode")) == (PREPARE, _LISTENER_UNREACHABLE):
        return EngineRefusal(
            "the pod could not reach Sandgate's own listener, so its network cannot be proved closed",
            "let the namespace's pods with the label sandgate.network reach each other on port 7790",
        )
    if waiting.get("reason") == "CrashLoopBackOff":
        ended = status.get("lastState", {}).get("terminated", {})
    # Kubernetes restarts a service that fails, so one failure is not final.
    elif name.startswith("service-"):
        return None
    if ended.get("exitCode"):
        said = ended.get("message", "").strip()[-500:] or ended.get("reason")
        return EngineRefusal(
            f"the pod's {name} container failed: {said}", "check its image and its limits"
        )
    return None


def failure(pod: Json | None) -> EngineRefusal | None:
    """The error that will keep a starting pod from ever running, or None if there is none yet."""
    if not pod or ending(pod):
        return EngineRefusal(
            f"the sandbox did not start: {ending(pod)}", "try again; no work is lost"
        )
    found = (_container_failure(name, status) for name, status in containers(pod).items())
    error = next(filter(None, found), None)
    if not error and pod["status"].get("phase") == "Failed":
        return EngineRefusal(
            f"the node refused the pod: {pod['status'].get('message')}", "try again"
        )
    return error


def quantity(text: str) -> float:
    number, unit = re.findall(r"([\d.]+(?:e\d+)?)(\w*)", text)[0]
    return float(number) * _UNITS[unit]


def _mounts(pod: Json, container: Json) -> list[MountInfo]:
    volumes, found = {each["name"]: each for each in pod["spec"].get("volumes", ())}, []
    for mount in container.get("volumeMounts", ()):
        kind, source = next(pair for pair in volumes[mount["name"]].items() if pair[0] != "name")
        name = (
            source.get("claimName")
            or source.get("path")
            or source.get("medium")
            or "the node's disk"
        )
        found.append(
            MountInfo(
                mount["mountPath"], kind, name, "read-only" if mount.get("readOnly") else "writable"
            )
        )
    return found


def account(pod: Json, network_mode: str) -> Inspection:
    main = next(each for each in pod["spec"]["containers"] if each["name"] == MAIN)
    security, limits = main["securityContext"], main["resources"]["limits"]
    capabilities = security["capabilities"]
    options = [f"seccomp={security['seccompProfile']['type']}"]
    return Inspection(
        container=pod["metadata"]["name"],
        image=main["image"],
        image_id=containers(pod).get(MAIN, {}).get("imageID", ""),
        runtime=pod["spec"].get("runtimeClassName"),
        user=f"{security['runAsUser']}:{security['runAsGroup']}",
        read_only_root=security["readOnlyRootFilesystem"],
        privileged=security.get("privileged", False),
        security_options=options
        + (["no-new-privileges"] if not security["allowPrivilegeEscalation"] else []),
        capabilities=(["the engine's defaults"] if "ALL" not in capabilities["drop"] else [])
        + capabilities.get("add", []),
        devices=[each["devicePath"] for each in main.get("volumeDevices", ())],
        mounts=_mounts(pod, main),
        variables=pod["metadata"]["annotations"][VARIABLES].split(),
        network_mode=network_mode,
        limits=ResourceLimits(int(quantity(limits["memory"])), quantity(limits["cpu"])),
    )
