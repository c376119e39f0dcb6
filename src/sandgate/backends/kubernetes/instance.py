"""A sandbox's pod, with its services."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import IO, Literal

from sandgate.backends.base import (
    BY_POLICY,
    OUT_OF_MEMORY,
    Attachment,
    Inspection,
    Instance,
    OutputChunk,
    ServiceWatch,
)
from sandgate.backends.kubernetes import manifests, names, pod_status, policies
from sandgate.backends.kubernetes.kubectl import Kubectl
from sandgate.backends.kubernetes.manifests import MAIN
from sandgate.backends.spec import SANDBOX_LABEL, ServiceSpec
from sandgate.base import logs, process
from sandgate.base.container_paths import FILES, OWN
from sandgate.base.errors import EngineError, EngineRefusal
from sandgate.base.process import Result
from sandgate.base.serialization import Json

# Runs the relay and records its pid, so that the pod's main process can wait for it. The relay is
# started by `kubectl exec` because the main process's output goes to the cluster's log, and an
# exec's output does not.
_AS_RELAY = (f"{OWN}/sh", "-c", f'echo $$ >{FILES}/.relay-pid; exec "$@"', "sh")
# Arguments would show in the cluster's audit log, so variables come as the first line of stdin.
_WITH_VARIABLES = ("sh", "-c", 'newline="\n"; read -r line; eval "$line"; exec "$@" 2>&1', "sh")
_ENDING_TIMEOUT = 15


def _variables_line(variables: Mapping[str, str]) -> bytes:
    """The line that `_WITH_VARIABLES` reads. A line break in a value becomes its `$newline`."""
    exports = "".join(
        f"export {shlex.quote(f'{name}={value}')};" for name, value in variables.items()
    )
    return exports.replace("\n", "'\"$newline\"'").encode() + b"\n"


def _has_network_device(pod: Json) -> bool:
    return all(each["name"] != manifests.DELETE_DEVICES for each in pod["spec"]["initContainers"])


class _Sidecar:
    def __init__(self, kubectl: Kubectl, pod: str, container: str) -> None:
        self._kubectl = kubectl
        self._pod = pod
        self._container = container

    def has_stopped(self, timeout: float) -> bool:
        time.sleep(timeout)
        pod = self._kubectl.find("pod", self._pod)
        status = pod_status.containers(pod)[self._container] if pod else None
        return not status or bool(status["restartCount"] or "terminated" in status["state"])

    def last_output(self) -> str:
        result = self._kubectl.attempt(
            "logs", self._pod, f"--container={self._container}", "--tail=20"
        )
        return result.out[-2000:].decode(errors="replace").strip()

    def close(self) -> None:
        pass


class Pod(Instance):
    def __init__(self, kubectl: Kubectl, name: str) -> None:
        self._kubectl = kubectl
        self._sandbox = name
        self._name = names.valid_name(name)
        self._stdio: socket.socket | None = None
        self._relay: subprocess.Popen[bytes] | None = None
        self._relies_on_policy = True

    def _fetch_pod(self) -> Json:
        pod = self._kubectl.find("pod", self._name)
        if not pod:
            raise EngineRefusal("the sandbox's pod is gone", "start it again")
        return pod

    def start_relay(self, command: Sequence[str]) -> None:
        words = self._kubectl.exec_words(self._name, MAIN, [*_AS_RELAY, *command], stdin=True)
        self._stdio, theirs = socket.socketpair()
        with theirs:
            self._relay = subprocess.Popen(
                self._kubectl.command(*words),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=os.environ,
                start_new_session=True,
            )

    def attach(self) -> Attachment:
        assert self._stdio, "another process started this pod"
        return Attachment(self._stdio, lambda data: [OutputChunk(False, data)])

    def exit_reason(self) -> Literal["out of memory", "unknown"]:
        return "out of memory" if self.ending() == OUT_OF_MEMORY else "unknown"

    def ending(self) -> str:
        """Wait briefly for the reason, which the node reports only after the stream has closed."""
        deadline = time.monotonic() + _ENDING_TIMEOUT
        with logs.ignoring(EngineError):
            while time.monotonic() < deadline:
                pod = self._kubectl.find("pod", self._name)
                if not pod or pod_status.ending(pod) or pod_status.has_ended(pod):
                    return pod_status.ending(pod)
                time.sleep(0.3)
        return ""

    def breach(self) -> str:
        if not self._relies_on_policy:
            return ""
        pod = self._fetch_pod()
        self._relies_on_policy = _has_network_device(pod)
        present = self._kubectl.every("networkpolicies") if self._relies_on_policy else None
        return (
            "" if present is None else policies.why_not_closed(present, pod["metadata"]["labels"])
        )

    def resume_relay(self) -> None:
        argv = [f"{OWN}/sh", "-c", "kill -USR1 1"]  # This runs outside `confine`.
        self._kubectl.run(*self._kubectl.exec_words(self._name, MAIN, argv, stdin=False))

    def account(self) -> Inspection:
        pod = self._fetch_pod()
        return pod_status.account(pod, BY_POLICY if _has_network_device(pod) else "none")

    def start_service(self, spec: ServiceSpec) -> ServiceWatch:
        """Only watch the service, which has already started with the pod."""
        return _Sidecar(self._kubectl, self._name, manifests.service_container(spec.name))

    def run_in_service(
        self,
        service: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        container = manifests.service_container(service)
        words = self._kubectl.exec_words(
            self._name, container, [*_WITH_VARIABLES, *argv], stdin=True
        )
        with process.scratch_file() as stdin_file:
            stdin_file.write(_variables_line(variables))
            if stdin:
                shutil.copyfileobj(stdin, stdin_file)
            stdin_file.seek(0)
            result = self._kubectl.attempt(*words, stdin=stdin_file)
        return Result(result.code, b"", result.out[-8192:] or result.err)

    def destroy(self) -> None:
        if self._relay:
            self._relay.kill()
            self._relay.wait()
        self._kubectl.delete("pods", f"--selector={names.selector({SANDBOX_LABEL: self._sandbox})}")
