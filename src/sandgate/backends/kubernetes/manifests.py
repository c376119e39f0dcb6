"""Turns a sandbox's spec into Kubernetes manifests, and finds what a cluster added. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate.backends.kubernetes import names, policies
from sandgate.backends.spec import (
    OWNER_LABEL,
    POD_USER,
    WORKSPACE_LABEL,
    ResourceLimits,
    SandboxSpec,
    ServiceSpec,
)
from sandgate.base import serialization
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.serialization import Json
from sandgate.config.addresses import NAME_SERVER, RESOLVER_OPTIONS
from sandgate.config.endpoint import Cluster

MAIN, PREPARE, DELETE_DEVICES = "sandbox", "prepare", "delete-devices"
# An annotation that lists the names of the sandbox's environment variables. Their values are sent
# through the tunnel, and are not in the manifest.
VARIABLES = "sandgate.variables"
CONTROL_TIMEOUT = 30
_MB = 1024**2
_SMALL_LIMITS = ResourceLimits(memory=128 * _MB, cpus=1)
# Agents mostly wait for a model, so a pod reserves less than it may use.
_RESERVED_MEMORY, _RESERVED_CPUS = 512 * _MB, 0.25
_SERVICE_USER = 999  # The uid in the official Postgres, MySQL, MariaDB and Redis images.
_SERVICE_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SETPCAP"]
# The kubelet sets these KUBERNETES_* variables whatever `enableServiceLinks` says, unless the
# container defines them itself. So each container defines them as empty.
_API_VARIABLES = (
    *("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT", "PORT_443_TCP"),
    *("PORT_443_TCP_ADDR", "PORT_443_TCP_PORT", "PORT_443_TCP_PROTO"),
)
_NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
# An autoscaler would otherwise end a working agent, to pack the pods onto fewer nodes.
_NO_EVICTION = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


class SecurityLevel(Struct, frozen=True):
    """The privileges that a pod asks for, which its namespace may or may not admit.

    `deletes_device` means that an init container deletes the pod's network device.
    """

    deletes_device: bool
    services_start_as_root: bool


# The Pod Security levels privileged, baseline and restricted. The first that is admitted is used.
LEVELS = (SecurityLevel(True, True), SecurityLevel(False, True), SecurityLevel(False, False))


class Placement(Struct, frozen=True):
    cluster: Cluster
    image: str
    architecture: str | None = None


def program(function: str, *arguments: object) -> list[str]:
    return [PYTHON, "-IS", f"{PROGRAMS}/pod.py", function, *map(str, arguments)]


def service_container(name: str) -> str:
    return names.valid_name(f"service-{name}")


def _escaped(text: str) -> str:
    """Escape `$`, since the kubelet would expand `$(NAME)` and turn `$$` into `$`."""
    return text.replace("$", "$$")


def _resources(limits: ResourceLimits) -> Json:
    memory, cpus = limits.memory or _RESERVED_MEMORY, limits.cpus or _RESERVED_CPUS

    def as_quantities(memory: int, cpus: float) -> Json:
        return {"memory": str(memory), "cpu": f"{round(cpus * 1000)}m"}

    reserved = as_quantities(min(memory, _RESERVED_MEMORY), min(cpus, _RESERVED_CPUS))
    return {"limits": as_quantities(memory, cpus), "requests": reserved}


def _security(user: int | None, capabilities: Sequence[str] = ()) -> Json:
    """A container's security context. With no `user`, it runs as the user that its image names."""
    context: Json = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": list(capabilities)},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    if user is not None:
        context |= {"runAsUser": user, "runAsGroup": user, "runAsNonRoot": user != 0}
    return context


def _container(
    name: str, image: str, limits: ResourceLimits, security: Json, variables: Mapping[str, str]
) -> Json:
    values = {**{f"KUBERNETES_{end}": "" for end in _API_VARIABLES}, **variables}
    return {
        "name": name,
        "image": image,
        "env": [{"name": key, "value": _escaped(value)} for key, value in values.items()],
        "resources": _resources(limits),
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _own_container(
    name: str,
    image: str,
    argv: Sequence[str],
    limits: ResourceLimits = _SMALL_LIMITS,
    security: Json | None = None,
) -> Json:
    security = (security or _security(POD_USER[0])) | {"readOnlyRootFilesystem": True}
    command = [*map(_escaped, argv)]
    return _container(name, image, limits, security, {}) | {"command": command, "workingDir": "/"}


def _sidecar(service: ServiceSpec, level: SecurityLevel) -> Json:
    """A service, as an init container that keeps running, so that it ends when the sandbox does."""
    security = _security(_SERVICE_USER, ["NET_BIND_SERVICE"])
    if level.services_start_as_root:
        security = _security(None, [*_SERVICE_CAPABILITIES, "NET_BIND_SERVICE"])
    name = service_container(service.name)
    found = _container(name, service.image, service.limits, security, service.variables)
    return found | {"restartPolicy": "Always", "args": [*map(_escaped, service.command or ())]}


def _pod(
    placement: Placement, name: str, labels: Mapping[str, str], network: str, **more: object
) -> Json:
    metadata, secret = names.metadata(name, labels), placement.cluster.pull_secret
    metadata["labels"][policies.LABEL] = network
    metadata["annotations"] |= _NO_MESH | _NO_EVICTION
    architecture = {"kubernetes.io/arch": placement.architecture} if placement.architecture else {}
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "dnsPolicy": "None",
        "dnsConfig": {
            "nameservers": [NAME_SERVER],
            "options": [{"name": name, "value": str(n)} for name, n in RESOLVER_OPTIONS.items()],
        },
        "imagePullSecrets": [{"name": secret}] if secret else [],
        "nodeSelector": {"kubernetes.io/os": "linux", **architecture},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | more}


def helper(placement: Placement, name: str, labels: Mapping[str, str], argv: Sequence[str]) -> Json:
    """A pod that runs one command. It has a deadline, in case nobody is left to remove it."""
    containers, lifetime = (
        [_own_container(MAIN, placement.image, argv)],
        2 * placement.cluster.timeout,
    )
    return _pod(
        placement,
        name,
        labels,
        policies.LISTENER,
        containers=containers,
        activeDeadlineSeconds=lifetime + 300,
    )


def claim(cluster: Cluster, labels: Mapping[str, str]) -> Json:
    claim_labels = {key: labels[key] for key in (OWNER_LABEL, WORKSPACE_LABEL)}
    spec: Json = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": str(cluster.storage)}},
    }
    if cluster.storage_class:
        spec["storageClassName"] = cluster.storage_class
    metadata = names.metadata(names.claim_of(labels), claim_labels)
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def _storage(spec: SandboxSpec, claimed: Json) -> tuple[list[Json], list[Json], dict[str, str]]:
    """Return the pod's volumes, the sandbox's mounts, and the folders to create on the claim.

    Each of those folders maps to the folder of the image that it starts as a copy of.
    """
    volumes: list[Json] = [
        {"name": "claim", "persistentVolumeClaim": {"claimName": claimed["metadata"]["name"]}}
    ]
    mounts, folders = [], {}
    for volume in spec.volumes:
        # The path includes the claim's uid, since a reused disk may still hold the files of an
        # earlier claim.
        folder = f"{claimed['metadata']['uid']}/{names.valid_name(volume.name)}"
        mounts.append({"name": "claim", "mountPath": volume.target, "subPath": folder})
        folders[f"/sandgate/store/{folder}"] = volume.target
    in_memory = (*spec.memory_folders, "/dev/shm")
    for number, target in enumerate((*spec.temporary_folders, *in_memory)):
        medium = {"medium": "Memory"} if target in in_memory else {}
        volumes.append({"name": f"empty-{number}", "emptyDir": medium})
        mounts.append({"name": f"empty-{number}", "mountPath": target})
    return volumes, mounts, folders


def sandbox(
    placement: Placement,
    spec: SandboxSpec,
    claimed: Json,
    listener: Sequence[str],
    level: SecurityLevel,
) -> Json:
    """The manifest of a sandbox's pod.

    `listener` holds the addresses of the listener pod. The sandbox's pod must reach them while it
    starts, and must fail to once its network is closed; see `policies`.
    """
    volumes, mounts, folders = _storage(spec, claimed)
    preparing = program(
        "prepare", serialization.encode(folders).decode(), CONTROL_TIMEOUT, *listener
    )
    init_containers = [_own_container(PREPARE, spec.image, preparing)]
    init_containers[0]["volumeMounts"] = [{"name": "claim", "mountPath": "/sandgate/store"}]
    if level.deletes_device:
        security = _security(0, ["NET_ADMIN"])
        init_containers.append(
            _own_container(DELETE_DEVICES, spec.image, program("delete_devices"), security=security)
        )
    main = _own_container(
        MAIN, spec.image, program("keep_relay", placement.cluster.timeout), spec.limits
    )
    main["securityContext"]["readOnlyRootFilesystem"] = False  # `sudo` changes the pod's own layer.
    pod = _pod(
        placement,
        spec.name,
        spec.labels,
        policies.PROVING,
        hostname="sandgate",
        hostAliases=[{"ip": "127.0.0.1", "hostnames": ["sandgate", *spec.local_names]}],
        securityContext={
            "fsGroup": POD_USER[1],
            "fsGroupChangePolicy": "OnRootMismatch",
            "sysctls": [{"name": name, "value": value} for name, value in spec.sysctls.items()],
        },
        runtimeClassName=spec.runtime,
        volumes=volumes,
        initContainers=[*init_containers, *(_sidecar(service, level) for service in spec.services)],
        containers=[main | {"volumeMounts": mounts}],
    )
    pod["metadata"]["annotations"][VARIABLES] = " ".join(sorted(spec.variables))
    # On EKS, network policies hold only for a pod that has an owner.
    owner = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    owner |= {key: claimed["metadata"][key] for key in ("name", "uid")}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def additions(asked: Json, made: Json) -> list[str]:
    """What the cluster's admission controllers added to a pod that could be a way in or out."""
    found = [name for name in ("hostNetwork", "hostPID", "hostIPC") if made["spec"].get(name)]
    for part, noun in (
        ("containers", "container"),
        ("initContainers", "container"),
        ("volumes", "volume"),
    ):
        asked_names = {each["name"] for each in asked["spec"].get(part, ())}
        found += [
            f"the {noun} {each['name']}"
            for each in made["spec"].get(part, ())
            if each["name"] not in asked_names
        ]
    return found
