"""A sandbox's container, and those of its services."""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping, Sequence
from typing import IO, Literal

from sandgate.backends.base import Attachment, InnerEngine, Inspection, Instance, ServiceWatch
from sandgate.backends.docker import inner_engine, output, replies, requests
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.containers import labelled, remove, run_in, start_attached
from sandgate.backends.spec import SANDBOX_LABEL, EngineSpec, ServiceSpec
from sandgate.base.process import Result
from sandgate.base.serialization import Json


class DockerInstance(Instance):
    def __init__(self, api: Api, name: str) -> None:
        self._api = api
        self._name = name
        self._stdio: socket.socket | None = None
        self._started_at = 0.0

    def start(self, request: Json) -> None:
        self._started_at = time.time()
        self._stdio = start_attached(self._api, self._name, request)

    def attach(self) -> Attachment:
        assert self._stdio, "another process started this container"
        return Attachment(self._stdio, output.Splitter().split)

    def exit_reason(self) -> Literal["out of memory", "unknown"]:
        """Ask the engine's event log, since a container that has ended has also removed itself."""
        events = self._api.raw(
            "GET",
            "/events",
            filters={"container": [self._name], "event": ["oom"]},
            since=f"{self._started_at:.6f}",
            until=f"{time.time():.6f}",
        )
        return "out of memory" if events.strip() else "unknown"

    def resume_relay(self) -> None:
        self._api.raw("POST", f"/containers/{self._name}/kill", signal="SIGCONT")

    def account(self) -> Inspection:
        return replies.account(self._api.call("GET", f"/containers/{self._name}/json"))

    def was_throttled(self) -> bool:
        query = {"stream": "false", "one-shot": "true"}
        stats = self._api.call("GET", f"/containers/{self._name}/stats", None, **query)
        return bool(stats["cpu_stats"].get("throttling_data", {}).get("throttled_periods"))

    def start_service(self, spec: ServiceSpec) -> ServiceWatch:
        image = self._api.call("GET", f"/images/{spec.image}/json")
        request = requests.service(spec, image.get("Config") or {}, self._name)
        name = f"{self._name}-{spec.name}"
        return output.OutputWatch(start_attached(self._api, name, request, spec.platform))

    def run_in_service(
        self,
        service: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        request = {"Cmd": [*requests.CONFINED, *argv], "Env": requests.assignments(variables)}
        return run_in(self._api, f"{self._name}-{service}", request, stdin)

    def start_engine(self, spec: EngineSpec) -> InnerEngine:
        return inner_engine.start(self._api, spec, self._name)

    def destroy(self) -> None:
        """Services go first, since Podman keeps a container whose namespaces others use."""
        for name in labelled(self._api, {SANDBOX_LABEL: self._name}):
            if name != self._name:
                remove(self._api, name)
        remove(self._api, self._name)
