"""Chooses the engine, and the back end that speaks to it."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from sandgate.backends.docker import discovery
from sandgate.base import system
from sandgate.base.errors import EngineError
from sandgate.base.paths import Home
from sandgate.config.endpoint import KUBERNETES, Endpoint
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:  # Commands that only choose an engine should not wait for these modules to load.
    from sandgate.backends.base import Backend
    from sandgate.config.schema import Settings

_DOCKER = "sandgate.backends.docker.backend:DockerBackend"
# The class of each back end, by the scheme of an endpoint's URL. Classes are given by name, so that
# only the one in use is imported.
BACKENDS = {"unix": _DOCKER, "tcp": _DOCKER, "ssh": _DOCKER}
BACKENDS[KUBERNETES] = "sandgate.backends.kubernetes.backend:KubernetesBackend"


def current_endpoint(home: Home, settings: Settings | None = None) -> Endpoint:
    """The engine that a new workspace would get. Choosing it sends no request to any engine.

    Without `settings`, the result is the engine that `docker` would use.
    """
    if not settings or not settings.engine.kubernetes:
        return discovery.discover(home)
    # Imported here because few users have a cluster.
    from sandgate.backends.kubernetes import address

    return address.endpoint_of(settings.engine.kubernetes, lambda: discovery.discover(home))


def working_alternative() -> str:
    """A hint for when the chosen engine cannot be reached."""
    other = discovery.first_that_answers()
    return f"another engine answers, which DOCKER_HOST={other.url} would choose" if other else ""


def engine_sockets() -> list[str]:
    """Where an engine of any kind may listen on this machine. No sandbox may be given these."""
    return [*map(str, system.engine_sockets()), "/run/podman/podman.sock", "/run/containerd"]


def backend_class(scheme: str) -> type[Backend]:
    found: type[Backend] = pkgutil.resolve_name(BACKENDS[scheme])
    return found


def backend_at(endpoint: Endpoint) -> Backend:
    if endpoint.scheme not in BACKENDS:
        raise EngineError(
            f"Sandgate cannot reach an engine at {endpoint.url}",
            f"use an address that starts with one of: {', '.join(BACKENDS)}",
        )
    backend = backend_class(endpoint.scheme)(endpoint)
    backend.builder = backend_at(endpoint.builder) if endpoint.builder else None
    return backend


def backend_for(home: Home, ws: Workspace | None, settings: Settings | None = None) -> Backend:
    """The back end for a workspace, which stays with the engine that holds its volumes.

    If the settings still name the workspace's cluster and namespace, their current options apply,
    rather than the options that the workspace recorded.
    """
    if not ws or not ws.engine:
        return backend_at(current_endpoint(home, settings))
    if ws.engine.cluster and settings and settings.engine.kubernetes:
        current = current_endpoint(home, settings)
        if current.url == ws.engine.url:
            return backend_at(current)
    return backend_at(ws.engine)
