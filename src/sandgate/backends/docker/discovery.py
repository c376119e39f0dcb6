"""Which engine to use: the `docker` program's choice, then the usual sockets."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from sandgate.config.endpoint import Endpoint
from sandgate.errors import EngineError
from sandgate.paths import Home, digest


def docker_config() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def usual_sockets() -> list[Path]:
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    desktop = (".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd")
    return [
        Path("/var/run/docker.sock"),
        runtime / "docker.sock",
        *(Path.home() / folder / "docker.sock" for folder in desktop),
        runtime / "podman/podman.sock",
        *([Path("/run/podman/podman.sock")] if os.getuid() == 0 else []),
    ]


def _context(name: str) -> Endpoint:
    """Read here because docker-py is slow to import, and takes an unknown name for the default."""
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


def discover(home: Home) -> Endpoint:
    """Contacts nothing."""
    host = os.environ.get("DOCKER_HOST")
    if host:
        return _from_variables(host)
    context = os.environ.get("DOCKER_CONTEXT") or _current_context()
    if context and context != "default":
        return _context(context)
    for path in usual_sockets():
        if os.path.exists(path):
            return Endpoint(f"unix://{path}", "its usual socket")
    if shutil.which("podman"):
        return Endpoint(f"unix://{home.podman_socket}", "the podman program", on_demand=True)
    return Endpoint(f"unix://{usual_sockets()[0]}", "default")
