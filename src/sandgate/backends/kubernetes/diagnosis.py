"""What `doctor` says about a cluster. It creates nothing there."""

from __future__ import annotations

import json
from collections.abc import Iterator

from sandgate.backends.base import Backend
from sandgate.backends.kubernetes import manifests, policies
from sandgate.backends.kubernetes.kubectl import ClusterRefused, Kubectl
from sandgate.backends.spec import OWNER_LABEL, POD_USER, WORKSPACE_LABEL, SandboxSpec
from sandgate.base.checks import Check
from sandgate.base.errors import EngineError
from sandgate.base.text import list_briefly
from sandgate.config.endpoint import Cluster

# The rights that Sandgate needs in its namespace. docs/kubernetes-role.yaml grants exactly these.
RIGHTS = {
    "pods": ("create", "get", "list", "watch", "patch", "delete"),
    "pods/exec": ("create", "get"),
    "pods/log": ("get",),
    "persistentvolumeclaims": ("create", "get", "list", "watch", "delete"),
    "networkpolicies": ("create", "get", "list"),
}


def _is_allowed(kubectl: Kubectl, verb: str, resource: str) -> bool:
    kind, _, subresource = resource.partition("/")
    return not kubectl.attempt("auth", "can-i", verb, kind, f"--subresource={subresource}").code


def _check_rights(kubectl: Kubectl, cluster: Cluster) -> Check:
    wanted = ((verb, resource) for resource, verbs in RIGHTS.items() for verb in verbs)
    lacking = [" ".join(right) for right in wanted if not _is_allowed(kubectl, *right)]
    if lacking:
        detail = f"in {cluster.namespace}, you may not {list_briefly(lacking)}"
        return Check("rights", "fail", detail, "ask for the Role in docs/kubernetes-role.yaml")
    return Check("rights", "pass", f"all that is needed, in {cluster.namespace}")


def _check_network(kubectl: Kubectl, cluster: Cluster) -> Check:
    labels = {OWNER_LABEL: "doctor", WORKSPACE_LABEL: "doctor"}
    spec = SandboxSpec(
        name="sandgate-doctor", image="none", command=(), user=POD_USER, variables={}, labels=labels
    )
    claimed = {"metadata": {"name": "none", "uid": "none"}}
    pod = manifests.sandbox(
        manifests.Placement(cluster, "none"), spec, claimed, [], manifests.LEVELS[0]
    )
    try:
        kubectl.run(
            "create",
            "--filename=-",
            "--validate=false",
            "--dry-run=server",
            stdin=json.dumps(pod).encode(),
        )
    except ClusterRefused as error:
        if not error.by_admission:
            return Check("network", "fail", error.cause, error.hint)
    else:
        return Check("network", "pass", "the namespace lets a pod's device be deleted")
    labels = pod["metadata"]["labels"] | {policies.LABEL: policies.CLOSED}
    objection = policies.why_not_closed([*kubectl.every("networkpolicies"), *policies.OWN], labels)
    if objection:
        remedy = f"keep it from selecting pods with the label {policies.LABEL}"
        return Check("network", "fail", objection, remedy)
    detail = "it rests on network policies, and only a start shows whether they are enforced"
    return Check("network", "warn", detail, "run `sandgate verify`")


def _check_builder(builder: Backend) -> Check:
    try:
        engine = builder.probe()
    except EngineError as error:
        return Check("builder", "fail", error.cause, f"{error.hint}; or name a ready-made image")
    return Check("builder", "pass", f"{engine.product} {engine.version} builds the image")


def checks(kubectl: Kubectl, cluster: Cluster, builder: Backend | None) -> Iterator[Check]:
    yield _check_rights(kubectl, cluster)
    yield _check_network(kubectl, cluster)
    if builder:
        yield _check_builder(builder)
