"""Starts a pod, and proves that its network is closed before anything else may run there."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence

from sandgate.backends.base import StartProgress
from sandgate.backends.kubernetes import manifests, names, pod_status, policies
from sandgate.backends.kubernetes.kubectl import ClusterRefused, Kubectl
from sandgate.backends.kubernetes.manifests import LEVELS, MAIN, Placement, SecurityLevel
from sandgate.backends.spec import SandboxSpec
from sandgate.base.errors import EngineRefusal, SandboxError
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly

_POLICY_TIMEOUT = 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2
_UNENFORCED_POLICY_HINT = (
    "use a network plug-in that enforces policies, such as Calico or Cilium; or use a namespace"
    " with pod-security.kubernetes.io/enforce=privileged, where Sandgate deletes the pod's device"
)


def wait_for(
    kubectl: Kubectl,
    pod: Json,
    is_done: Callable[[Json], bool],
    timeout: int,
    progress: StartProgress,
) -> Json:
    name, pause, deadline = pod["metadata"]["name"], _FIRST_PAUSE, time.monotonic() + timeout
    while not progress.is_abandoned:
        time.sleep(pause)
        pause = min(1.3 * pause, _LONGEST_PAUSE)
        found = kubectl.find("pod", name)
        error = pod_status.failure(found)
        if error:
            raise error
        assert found
        if is_done(found):
            progress.waiting_for = ""
            return found
        progress.waiting_for = pod_status.waiting_for(found)
        if time.monotonic() > deadline:
            raise EngineRefusal(
                f"the pod is still waiting for {progress.waiting_for}",
                "check storage_class and `limits`; or raise engine.kubernetes.timeout, and try again",
            )
    raise SandboxError("the start was given up")


class Starter:
    def __init__(
        self, kubectl: Kubectl, placement: Placement, spec: SandboxSpec, progress: StartProgress
    ) -> None:
        self._kubectl = kubectl
        self._placement = placement
        self._spec = spec
        self._progress = progress

    def _until_running(self, pod: Json) -> Json:
        timeout = self._placement.cluster.timeout
        return wait_for(self._kubectl, pod, pod_status.is_running, timeout, self._progress)

    def _ensure_claim(self) -> Json:
        claimed = self._kubectl.ensure(manifests.claim(self._placement.cluster, self._spec.labels))
        if claimed["metadata"].get("deletionTimestamp"):
            raise EngineRefusal(
                f"the workspace's claim, {claimed['metadata']['name']}, is being deleted",
                "try again once it has gone; the clone has all that was synced",
            )
        return claimed

    def _ensure_policies(self) -> None:
        """Create Sandgate's network policies, even if the pod's network device will be deleted.

        Without them, a namespace that denies all traffic by default would keep the pod from
        reaching the listener, which the proof needs as its control.
        """
        present = {found["metadata"]["name"] for found in self._kubectl.every("networkpolicies")}
        for policy in policies.OWN:
            if policy["metadata"]["name"] not in present:
                self._kubectl.ensure(policy)

    def _create_pod(self, claimed: Json, listener: Sequence[str]) -> tuple[Json, SecurityLevel]:
        for level in LEVELS:
            asked = manifests.sandbox(self._placement, self._spec, claimed, listener, level)
            try:
                made = self._kubectl.create(asked)
            except ClusterRefused as error:
                if not error.by_admission or level == LEVELS[-1]:
                    raise
            else:
                break
        added = manifests.additions(asked, made)
        if added:
            raise EngineRefusal(
                f"the cluster added {list_briefly(added)} to the pod, so it is no sandbox",
                "exempt pods with the label sandgate.network from whatever injects that",
            )
        return made, level

    def _run_in_pod(self, pod: Json, function: str, *arguments: object) -> bytes:
        argv = manifests.program(function, *arguments)
        return self._kubectl.run(
            *self._kubectl.exec_words(pod["metadata"]["name"], MAIN, argv, stdin=False)
        )

    def _close_network(self, pod: Json, level: SecurityLevel) -> None:
        label = f"{policies.LABEL}={policies.CLOSED}"
        labelled = self._kubectl.ask("label", "pod", pod["metadata"]["name"], label, "--overwrite")
        if level.deletes_device:
            return
        objection = policies.why_not_closed(
            self._kubectl.every("networkpolicies"), labelled["metadata"]["labels"]
        )
        if objection:
            raise EngineRefusal(
                f"the pod's network is not closed: {objection}",
                f"keep other policies from selecting pods with the label {policies.LABEL}",
            )

    def _prove_closed(self, pod: Json, listener: Json, level: SecurityLevel) -> None:
        addresses = pod_status.addresses(listener)
        seen = json.loads(
            self._run_in_pod(
                pod, "probe", 0 if level.deletes_device else _POLICY_TIMEOUT, *addresses
            )
        )
        if level.deletes_device and (seen["has_route"] or not seen["is_closed"]):
            raise EngineRefusal(
                "the pod's network is not closed: its device could not be deleted",
                "use a `baseline` or `restricted` namespace with enforced network policies, or another `runtime`",
            )
        if not seen["is_closed"]:
            raise EngineRefusal(
                "the pod's network is not closed: this cluster accepts network policies, but does not enforce them",
                _UNENFORCED_POLICY_HINT,
            )
        argv = manifests.program("control", 5, *addresses)
        words = self._kubectl.exec_words(listener["metadata"]["name"], MAIN, argv, stdin=False)
        # If the listener does not answer itself, the pod's failure to reach it proves nothing.
        if self._kubectl.attempt(*words).code:
            raise EngineRefusal(
                "Sandgate's listener ended before the pod's network was proved closed", "try again"
            )

    def start(self) -> None:
        """Start the pod and prove its network closed. On failure, the caller removes the pods."""
        spec, kubectl = self._spec, self._kubectl
        name = f"{spec.name}-listener"
        self._ensure_policies()
        listener = kubectl.create(
            manifests.helper(self._placement, name, spec.labels, manifests.program("listen"))
        )
        claimed = self._ensure_claim()
        listener = self._until_running(listener)
        pod, level = self._create_pod(claimed, pod_status.addresses(listener))
        self._until_running(pod)
        self._close_network(pod, level)
        self._prove_closed(pod, listener, level)
        kubectl.delete("pod", names.valid_name(name), wait=False)
