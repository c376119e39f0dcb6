"""A sandbox's container, and those of its services."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Literal

from sandgate.backends.base import Account, Attachment, Instance, ServiceWatch
from sandgate.backends.docker import output, replies, requests
from sandgate.backends.docker.api import Api, Refused
from sandgate.backends.spec import SANDBOX_LABEL, ServiceSpec
from sandgate.process import Result
from sandgate.serialization import Json

_REMOVAL_PATIENCE = 30


def start_attached(api: Api, name: str, request: Json) -> socket.socket:
    api.call("POST", "/containers/create", request, name=name)
    stdin = int(bool(request.get("OpenStdin")))
    sock = api.stream(f"/containers/{name}/attach?stream=1&stdin={stdin}&stdout=1&stderr=1")
    api.call("POST", f"/containers/{name}/start")
    return sock


def label_filter(labels: Mapping[str, str]) -> Json:
    return {"label": requests.assignments(labels)}


def labelled(api: Api, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The labels of each such container, by its name."""
    listed = api.call("GET", "/containers/json", filters=label_filter(labels), all=1)
    matching = [found for found in listed if replies.has_labels(found, labels)]
    return {found["Names"][0].lstrip("/"): found["Labels"] for found in matching}


def remove(api: Api, name: str) -> None:
    """Returns once it is gone, with its anonymous volumes."""
    deadline = time.monotonic() + _REMOVAL_PATIENCE
    while True:
        try:
            api.delete(f"/containers/{name}", force=1, v=1)
            return
        except Refused:  # The engine may be removing it already.
            if time.monotonic() > deadline:
                raise
        time.sleep(0.03)


def _feed(sock: socket.socket, file: IO[bytes]) -> None:
    with suppress(OSError):
        sock.sendfile(file)
        sock.shutdown(socket.SHUT_WR)


class Container(Instance):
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
        """The container has removed itself, so only the engine's events can tell."""
        events = self._api.raw(
            "GET",
            "/events",
            filters={"container": [self._name], "event": ["oom"]},
            since=f"{self._started_at:.6f}",
            until=f"{time.time():.6f}",
        )
        return "out of memory" if events.strip() else "unknown"

    def wake(self) -> None:
        self._api.raw("POST", f"/containers/{self._name}/kill", signal="SIGCONT")

    def account(self) -> Account:
        return replies.account(self._api.call("GET", f"/containers/{self._name}/json"))

    def start_service(self, spec: ServiceSpec) -> ServiceWatch:
        request = requests.service(spec, self._name)
        return output.OutputWatch(start_attached(self._api, f"{self._name}-{spec.name}", request))

    def run_in_service(
        self,
        service: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        request = {
            "Cmd": argv,
            "Env": requests.assignments(variables),
            "AttachStdin": bool(stdin),
            "AttachStdout": True,
            "AttachStderr": True,
        }
        run = self._api.call("POST", f"/containers/{self._name}-{service}/exec", request)["Id"]
        end = b""
        with self._api.stream(f"/exec/{run}/start", {}) as sock:
            if stdin:
                threading.Thread(target=_feed, args=(sock, stdin), daemon=True).start()
            for piece in output.pieces(sock):
                end = (end + piece.data)[-8192:]
        while True:
            state = self._api.call("GET", f"/exec/{run}/json")
            if not state["Running"]:
                return Result(state["ExitCode"], b"", end)
            time.sleep(0.02)

    def destroy(self) -> None:
        """Services go first, since Podman keeps a container whose namespaces others use."""
        for name in labelled(self._api, {SANDBOX_LABEL: self._name}):
            if name != self._name:
                remove(self._api, name)
        remove(self._api, self._name)
