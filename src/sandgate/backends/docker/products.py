"""The ways in which people get Docker or Podman, and what is particular to each. Pure."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import system
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

_DOCKERS_NAME_FOR_HOST = "host.docker.internal"


class Product(Struct, frozen=True):
    name: str
    to_start: str
    # The remaining fields are only for products that run the engine in a virtual machine.
    name_for_host: str = ""  # The name by which a container reaches the host's loopback.
    to_add_memory: str = ""
    to_share_folder: str = ""  # Empty if the product shares all of the host's folders.


DESKTOP = Product(
    "Docker Desktop",
    "open Docker Desktop, and wait until it says that the engine is running",
    _DOCKERS_NAME_FOR_HOST,
    "raise it in Docker Desktop, under Settings, Resources",
    "add it in Docker Desktop, under Settings, Resources, File sharing",
)
DESKTOP_UNDER_WSL = Product(
    "Docker Desktop under WSL",
    "open Docker Desktop, and turn this distribution on under Settings, Resources, WSL"
    " integration; or, for an engine of the distribution's own, run `sudo service docker start`",
    _DOCKERS_NAME_FOR_HOST,
    "set `memory=8GB` under [wsl2] in Windows's .wslconfig, and run `wsl --shutdown`",
)
COLIMA = Product(
    "Colima",
    "run `colima start`",
    _DOCKERS_NAME_FOR_HOST,
    "run `colima stop`, then `colima start --memory 6`",
    "add it to `mounts` with `colima start --edit`",
)
ORBSTACK = Product(
    "OrbStack", "run `orb start`", _DOCKERS_NAME_FOR_HOST, "run `orb config set memory_mib 6144`"
)
RANCHER = Product(
    "Rancher Desktop",
    "open Rancher Desktop, with dockerd as its container engine",
    _DOCKERS_NAME_FOR_HOST,
    "raise it in Rancher Desktop, under Preferences, Virtual Machine",
)
PODMAN_MACHINE = Product(
    "Podman machine",
    "run `podman machine start`, after `podman machine init` if there is none",
    "host.containers.internal",
    "run `podman machine stop`, `podman machine set --memory 6144` and `podman machine start`",
    "make the machine again with `podman machine init --volume FOLDER:FOLDER`",
)
OTHER_ON_MAC = Product(
    "Docker",
    "start Docker Desktop, Colima, OrbStack or a Podman machine, or set DOCKER_HOST",
    _DOCKERS_NAME_FOR_HOST,
    "give its virtual machine more",
)
PODMAN = Product("Podman", "run `systemctl --user enable --now podman.socket`")
ROOTLESS_DOCKER = Product("Rootless Docker", "run `systemctl --user start docker`")
SNAP = Product("Docker from a snap", "run `sudo snap start docker`")
DOCKER = Product(
    "Docker",
    "start it with `sudo systemctl start docker`, install Docker or Podman, or set DOCKER_HOST",
)

_BY_SOCKET = {"/.docker/": DESKTOP, "colima/": COLIMA, "/.orbstack/": ORBSTACK, "/.rd/": RANCHER}


def listening_at(path: str) -> Product:
    """Guess the product from its socket's path, for an engine that does not answer."""
    for part, product in _BY_SOCKET.items():
        if part in path:
            return product
    if "podman" in path:
        return PODMAN_MACHINE if system.is_mac() else PODMAN
    if system.is_mac():
        return OTHER_ON_MAC
    if path.startswith("/run/user/"):
        return ROOTLESS_DOCKER
    return DESKTOP_UNDER_WSL if system.is_wsl() else DOCKER


def is_podman(info: Json) -> bool:
    return "BuildahVersion" in info


def described_by(endpoint: Endpoint, info: Json) -> Product:
    """Identify the product from `info`, which is the engine's reply to `/info`."""
    name, operating_system = info.get("Name", ""), info.get("OperatingSystem", "")
    on_this_mac = system.is_mac() and not endpoint.remote
    if is_podman(info):
        return PODMAN_MACHINE if on_this_mac else PODMAN
    if operating_system.startswith("Docker Desktop"):
        return DESKTOP_UNDER_WSL if system.is_wsl() else DESKTOP
    if operating_system == "OrbStack":
        return ORBSTACK
    if name.startswith("colima"):
        return COLIMA
    if "rancher-desktop" in name:
        return RANCHER
    if info.get("DockerRootDir", "").startswith("/var/snap/"):
        return SNAP
    return OTHER_ON_MAC if on_this_mac else DOCKER
