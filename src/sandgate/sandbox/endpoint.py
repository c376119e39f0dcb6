"""Which engine to use: the `docker` program's choice, then the usual sockets."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from sandgate.errors import EngineError
from sandgate.home import Home
from sandgate.workspace.model import Workspace


class Endpoint(NamedTuple):
    url: str
    chosen_by: str
    certificates: str | None = None  # A folder with ca.pem, cert.pem and key.pem.
    verify: bool = True
    on_demand: bool = False  # Podman's service, which is started when it is needed.

    @property
    def socket(self) -> str | None:
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    @property
    def remote(self) -> bool:
        return self.socket is None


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
    key, contexts = hashlib.sha256(name.encode()).hexdigest(), docker_config() / "contexts"
    try:
        found = json.loads((contexts / "meta" / key / "meta.json").read_bytes())["Endpoints"][
            "docker"
        ]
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


def discover(home: Home) -> Endpoint:
    """Contacts nothing."""
    env = os.environ
    if url := env.get("DOCKER_HOST"):
        url = url if "://" in url else f"tcp://{url}"
        tls = url.startswith("tcp:") and (env.get("DOCKER_TLS_VERIFY") or env.get("DOCKER_TLS"))
        folder = os.path.abspath(env.get("DOCKER_CERT_PATH") or docker_config()) if tls else None
        return Endpoint(url, "DOCKER_HOST", folder, not tls or bool(env.get("DOCKER_TLS_VERIFY")))
    if (name := env.get("DOCKER_CONTEXT") or _current_context()) not in (None, "", "default"):
        return _context(str(name))
    for path in usual_sockets():
        if os.path.exists(path):
            return Endpoint(f"unix://{path}", "its usual socket")
    if shutil.which("podman"):
        socket = home.state / "podman.sock"
        return Endpoint(f"unix://{socket}", "the podman program", on_demand=True)
    return Endpoint(f"unix://{usual_sockets()[0]}", "default")


def endpoint_of(ws: Workspace) -> Endpoint:
    """A workspace stays with the engine that holds its volumes."""
    return Endpoint(**ws.engine) if ws.engine else discover(ws.home)


def sharing_obstacle(home: Home) -> str:
    """What can be told without contacting the engine. The first start checks the rest."""
    try:
        return "the engine is remote" if discover(home).remote else ""
    except EngineError:
        return ""
