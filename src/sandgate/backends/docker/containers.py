"""A sandbox's container, and those of its services."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal

from sandgate.backends.base import Account, Attachment, Instance, ServiceWatch
from sandgate.backends.docker import output, replies, requests
from sandgate.backends.docker.api import Api, Refused
from sandgate.backends.spec import SANDBOX_LABEL, ServiceSpec
from sandgate.process import Result
from sandgate.serialization import Json

_HELPER = "sandgate-facts-"
_REMOVAL_PATIENCE = 120


def start_attached(
    api: Api, name: str, request: Json, platform: str | None = None
) -> socket.socket:
    query = {"platform": platform} if platform else {}
    api.call("POST", "/containers/create", request, name=name, **query)
    stdin = int(bool(request.get("OpenStdin")))
    # Podman looks for its detach keys even with no terminal, and holds back a byte that may be one.
    streams = f"stream=1&stdin={stdin}&stdout=1&stderr=1&detachKeys="
    sock = api.stream(f"/containers/{name}/attach?{streams}")
    api.call("POST", f"/containers/{name}/start")
    return sock


def _helper_request(
    image: str,
    argv: Sequence[str],
    labels: Mapping[str, str],
    variables: Mapping[str, str] | None = None,
    **more: Any,
) -> Json:
    return {
        "Image": image,
        "Entrypoint": list(argv),
        "Cmd": [],
        "User": "0:0",
        "Env": requests.assignments(variables or {}),
        "Healthcheck": {"Test": ["NONE"]},
        "Labels": dict(labels),
        "HostConfig": {"NetworkMode": "none", "AutoRemove": True, **more},
    }


@contextmanager
def running_meanwhile(
    api: Api, image: str, argv: Sequence[str], labels: Mapping[str, str], **more: Any
) -> Iterator[None]:
    """A helper that nobody listens to. It goes on after the block, unless that fails."""
    name = f"{_HELPER}{os.urandom(6).hex()}"
    try:
        start_attached(api, name, _helper_request(image, argv, labels, **more)).close()
        yield
    except BaseException:
        remove(api, name)
        raise


def run_once(
    api: Api,
    image: str,
    argv: Sequence[str],
    labels: Mapping[str, str],
    *,
    follow: Callable[[str], None] = lambda text: None,
    **more: Any,
) -> Result:
    """A helper, by default with no network. Its exit code is not read.

    `follow` gets its stderr as that comes. `more` is for its `variables` and its HostConfig.
    """
    name = f"{_HELPER}{os.urandom(6).hex()}"
    try:
        with start_attached(api, name, _helper_request(image, argv, labels, **more)) as sock:
            pieces = []
            for piece in output.pieces(sock):
                pieces.append(piece)
                if piece.is_stderr:
                    follow(piece.data.decode(errors="replace"))
    finally:
        remove(api, name)
    out = b"".join(piece.data for piece in pieces if not piece.is_stderr)
    return Result(0, out, b"".join(piece.data for piece in pieces if piece.is_stderr))


def _is_ours(name: str, labels: Mapping[str, str]) -> bool:
    """A container inherits the labels of its image, so the user's own can carry Sandgate's."""
    sandbox = labels.get(SANDBOX_LABEL)
    return name.startswith(_HELPER) or bool(sandbox and f"{name}-".startswith(f"{sandbox}-"))


def label_filter(labels: Mapping[str, str]) -> Json:
    return {"label": requests.assignments(labels)}


def labelled(api: Api, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The labels of each such container that Sandgate started, by its name."""
    listed = api.call("GET", "/containers/json", filters=label_filter(labels), all=1)
    matching = [found for found in listed if replies.has_labels(found, labels)]
    named = {found["Names"][0].lstrip("/"): found["Labels"] for found in matching}
    return {name: found for name, found in named.items() if _is_ours(name, found)}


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

    def was_throttled(self) -> bool:
        query = {"stream": "false", "one-shot": "true"}
        stats = self._api.call("GET", f"/containers/{self._name}/stats", None, **query)
        return bool(stats["cpu_stats"].get("throttling_data", {}).get("throttled_periods"))

    def start_service(self, spec: ServiceSpec) -> ServiceWatch:
        request = requests.service(spec, self._name)
        name = f"{self._name}-{spec.name}"
        return output.OutputWatch(start_attached(self._api, name, request, spec.platform))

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
            "DetachKeys": "",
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
