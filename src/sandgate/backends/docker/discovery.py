"""Which engine to use: the `docker` program's choice, then the usual sockets."""

from __future__ import annotations

import json
import os
import socket
from pathlib import Path

from sandgate.base import system
from sandgate.base.errors import EngineError
from sandgate.base.paths import Home, digest
from sandgate.config.endpoint import Endpoint


def docker_config() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _from_context(name: str) -> Endpoint:
    """The endpoint of a Docker context, read from Docker's own files.

    docker-py could read them, but it is slow to import, and it treats an unknown context as the
    default one.
    """
    key, contexts = digest(name, 64), docker_config() / "contexts"
    try:
        meta = json.loads((contexts / "meta" / key / "meta.json").read_bytes())
        found = meta["Endpoints"]["docker"]
    except (OSError, ValueError, KeyError):
        raise EngineError(
            f"the Docker context '{name}' does not exist", "see `docker context ls`"
        ) from None
    tls = contexts / "tls" / key / "docker"
    verify = not found.get("SkipTLSVerify")
    return Endpoint(found["Host"], f"context {name}", str(tls) if tls.is_dir() else None, verify)


def _current_context() -> str | None:
    try:
        return str(json.loads((docker_config() / "config.json").read_bytes())["currentContext"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _from_variables(host: str) -> Endpoint:
    url = host if "://" in host else f"tcp://{host}"
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    if not (url.startswith("tcp:") and (verify or os.environ.get("DOCKER_TLS"))):
        return Endpoint(url, "DOCKER_HOST")
    certificates = os.path.abspath(os.environ.get("DOCKER_CERT_PATH") or docker_config())
    return Endpoint(url, "DOCKER_HOST", certificates, verify)


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(1)
        try:
            sock.connect(str(path))
        except OSError as error:
            # These errors mean that an engine is listening, but is busy.
            return isinstance(error, BlockingIOError | TimeoutError)
    return True


def _at_usual_socket(path: Path) -> Endpoint:
    return Endpoint(f"unix://{path}", "its usual socket")


def first_that_answers() -> Endpoint | None:
    """The first of the usual sockets that accepts a connection.

    That a socket exists is not enough: a stopped engine may have left it behind, or this user may
    not be allowed to open it.
    """
    for path in system.engine_sockets():
        if _answers(path):
            return _at_usual_socket(path)
    return None


def discover(home: Home) -> Endpoint:
    """Choose an engine. This may connect to sockets, but sends no request to any engine."""
    host = os.environ.get("DOCKER_HOST")
    if host:
        return _from_variables(host)
    context = os.environ.get("DOCKER_CONTEXT") or _current_context()
    if context and context != "default":
        return _from_context(context)
    working = first_that_answers()
    if working:
        return working
    if system.can_start_podman_service():
        return Endpoint(f"unix://{home.podman_socket}", "the podman program", on_demand=True)
    machine = system.podman_machine_socket()
    usual = system.engine_sockets()
    present = [path for path in usual if os.path.lexists(path)]
    if machine and (_answers(machine) or not present):
        return Endpoint(f"unix://{machine}", "podman machine")
    # No socket works. Choose one that exists, so that the error tells the user what is wrong with
    # it.
    if present:
        return _at_usual_socket(present[0])
    return Endpoint(f"unix://{usual[0]}", "default")
