"""What `containers.enabled` requires of the settings, and what the sandbox gets with it.

This module also guesses whether a project needs containers. Nothing here talks to an engine.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sandgate.base.container_paths import ENGINE_SOCKETS
from sandgate.base.errors import UsageError
from sandgate.base.paths import abbreviated
from sandgate.config.schema import Settings

ALTERNATIVE = "set `containers.enabled: false`, and list the project's databases under `services`"
VARIABLES = {
    "DOCKER_HOST": f"unix://{ENGINE_SOCKETS}/docker.sock",
    "TESTCONTAINERS_CONNECTION_MODE": "docker_host",
    "TESTCONTAINERS_HOST_OVERRIDE": "localhost",
    "TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE": "/var/run/docker.sock",
}
_NON_ROOT_ID = 1000
_COMPOSE_FILES = ("compose.y*ml", "docker-compose*.y*ml")
_MANIFESTS = (
    *("package.json", "pyproject.toml", "requirements*.txt", "go.mod", "Cargo.toml"),
    *("pom.xml", "build.gradle*", "Gemfile", "composer.json", "*.csproj"),
)
_MAX_MANIFEST = 1 << 20


def user_for(settings: Settings, user: tuple[int, int]) -> tuple[int, int]:
    """The user and group ids for the sandbox, which are never root's if it has an inner engine.

    The engine runs as the sandbox's user, and as root it could change the host kernel's settings.
    """
    if not settings.containers.enabled:
        return user
    return user[0] or _NON_ROOT_ID, user[1] or _NON_ROOT_ID


def check(settings: Settings) -> None:
    if not settings.containers.enabled:
        return
    if settings.runtime not in (None, "runc", "crun"):
        raise UsageError(
            f"an engine cannot run inside a sandbox under the runtime {settings.runtime}",
            f"remove `runtime`; or {ALTERNATIVE}",
        )
    for mount in settings.mounts:
        if mount.writable:
            raise UsageError(
                f"`containers.enabled` does not go with a writable mount, since an inner container"
                f" could change the owners of your files in {abbreviated(mount.source)}",
                f"make the mount read-only; or {ALTERNATIVE}",
            )


def instructions(settings: Settings) -> str:
    images = ", ".join(settings.containers.images)
    return (
        "`docker`, `docker compose` and Testcontainers work here, on an engine of this sandbox's own."
        " Published ports are on localhost. Containers can mount the workspace, the home and /tmp."
        " They reach the allowed hosts by name with no proxy variables, and this sandbox's ports at"
        " host.docker.internal. A pull needs its registry to be allowed, or the user can list the"
        f" image under `containers.images`.{f' These are here already: {images}.' if images else ''}"
    )


def _files(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]


def why_needed(folder: Path, settings: Settings) -> str:
    """Why this project seems to need containers, or "" if it does not."""
    if not settings.services:  # Those stand in for a Compose file.
        for file in _files(folder, _COMPOSE_FILES):
            return f"has {file.name}"
    for file in _files(folder, _MANIFESTS):
        if file.stat().st_size < _MAX_MANIFEST and b"testcontainers" in file.read_bytes().lower():
            return "uses Testcontainers"
    return ""
