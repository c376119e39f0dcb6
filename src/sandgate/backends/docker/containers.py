"""Starts, lists and removes containers, and runs commands in them."""

from __future__ import annotations

import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from typing import IO, Any

from sandgate.backends.docker import output, replies, requests
from sandgate.backends.docker.api import Api, EngineRefused
from sandgate.backends.spec import SANDBOX_LABEL
from sandgate.base import logs
from sandgate.base.process import Result
from sandgate.base.serialization import Json

_HELPER_PREFIX = "sandgate-facts-"
_REMOVAL_TIMEOUT = 120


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
def background_helper(
    api: Api, image: str, argv: Sequence[str], labels: Mapping[str, str], **more: Any
) -> Iterator[None]:
    """Run a helper container in the background, and ignore its output.

    The container keeps running after the block, but is removed if the block raises.
    """
    name = f"{_HELPER_PREFIX}{os.urandom(6).hex()}"
    try:
        start_attached(api, name, _helper_request(image, argv, labels, **more)).close()
        yield
    except BaseException:
        remove(api, name)
        raise


@contextmanager
def unstarted(api: Api, image: str, labels: Mapping[str, str], **more: Any) -> Iterator[str]:
    """Create a helper container without starting it, so as to read its files. Yields its name."""
    name = f"{_HELPER_PREFIX}{os.urandom(6).hex()}"
    try:
        request = _helper_request(image, ["true"], labels, **more)
        api.call("POST", "/containers/create", request, name=name)
        yield name
    finally:
        remove(api, name)


def run_once(
    api: Api,
    image: str,
    argv: Sequence[str],
    labels: Mapping[str, str],
    *,
    follow: Callable[[str], None] = lambda text: None,
    stdin: IO[bytes] | None = None,
    **more: Any,
) -> Result:
    """Run a command to its end in a helper container, which by default has no network.

    The exit code is not read, so the result's code is always 0. `follow` is called with stderr as
    it arrives. `more` holds the container's `variables`, and fields for its HostConfig.
    """
    name = f"{_HELPER_PREFIX}{os.urandom(6).hex()}"
    try:
        request = _helper_request(image, argv, labels, **more)
        request |= {"OpenStdin": True, "StdinOnce": True} if stdin else {}
        with start_attached(api, name, request) as sock:
            # The socket is not shut down after sending, because some engines would end the output
            # too.
            if stdin:
                threading.Thread(target=_send, args=(sock, stdin), daemon=True).start()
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
    """Whether Sandgate started this container, judging by its name.

    Labels are not enough. A container inherits the labels of its image, so a container that the
    user started can carry Sandgate's.
    """
    sandbox = labels.get(SANDBOX_LABEL)
    return name.startswith(_HELPER_PREFIX) or bool(sandbox and f"{name}-".startswith(f"{sandbox}-"))


def label_filter(labels: Mapping[str, str]) -> Json:
    return {"label": requests.assignments(labels)}


def labelled(api: Api, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The containers that Sandgate started and that carry `labels`: each name with its labels."""
    listed = api.call("GET", "/containers/json", filters=label_filter(labels), all=1)
    matching = [found for found in listed if replies.has_labels(found, labels)]
    named = {found["Names"][0].lstrip("/"): found["Labels"] for found in matching}
    return {name: found for name, found in named.items() if _is_ours(name, found)}


def remove(api: Api, name: str) -> None:
    """Remove a container and its anonymous volumes, and wait until it is gone."""
    deadline = time.monotonic() + _REMOVAL_TIMEOUT
    while True:
        try:
            api.delete(f"/containers/{name}", force=1, v=1)
            return
        except EngineRefused:  # The engine may be removing it already.
            if time.monotonic() > deadline:
                raise
        time.sleep(0.03)


def _send(sock: socket.socket, file: IO[bytes]) -> None:
    with logs.ignoring(OSError, HTTPException), sock.makefile("wb") as stream:
        shutil.copyfileobj(file, stream, 1 << 20)


def _send_with_eof(sock: socket.socket, file: IO[bytes]) -> None:
    _send(sock, file)
    with logs.ignoring(OSError):
        sock.shutdown(socket.SHUT_WR)


def run_in(api: Api, name: str, request: Json, stdin: IO[bytes] | None = None) -> Result:
    """Run a command in a running container.

    The last part of its stdout and stderr comes back together, as the result's `err`.
    """
    streams = {"AttachStdin": bool(stdin), "AttachStdout": True, "AttachStderr": True}
    run = api.call("POST", f"/containers/{name}/exec", {**request, **streams, "DetachKeys": ""})[
        "Id"
    ]
    output_tail = b""
    with api.stream(f"/exec/{run}/start", {}) as sock:
        if stdin:
            threading.Thread(target=_send_with_eof, args=(sock, stdin), daemon=True).start()
        for piece in output.pieces(sock):
            output_tail = (output_tail + piece.data)[-8192:]
    while True:
        state = api.call("GET", f"/exec/{run}/json")
        if not state["Running"]:
            return Result(state["ExitCode"], b"", output_tail)
        time.sleep(0.02)
