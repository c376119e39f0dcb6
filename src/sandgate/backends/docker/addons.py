"""Fills an add-on's volume, and remembers what each holds."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct

from sandgate.backends.docker import advice, containers, requests
from sandgate.backends.docker.api import Api
from sandgate.backends.spec import OWNER_LABEL, addon_volume
from sandgate.base import serialization, storage
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.errors import InstallError
from sandgate.base.paths import Home
from sandgate.images import sources
from sandgate.images.addons import Addon, Installed

_KEPT_LINES = 12
_KEPT_RECEIPTS = 200
_HINT = "check the network and image.registries; behind a company proxy, see image.ca_certs"


class _Receipts(Struct):
    """The real ones are in the volumes, and reading one there takes a container."""

    by_volume: dict[str, Installed] = {}


def _identity(api: Api, addon: Addon) -> str | None:
    """A volume that was pruned and made again is empty, and has another."""
    found = api.find(f"/volumes/{addon.volume}")
    return f"{addon.volume} {found['CreatedAt']}" if found else None


def _receipts(home: Home) -> dict[str, Installed]:
    return (storage.read_if_sound(home.installed_addons, _Receipts) or _Receipts()).by_volume


def find(api: Api, home: Home, addon: Addon) -> Installed | None:
    return _receipts(home).get(_identity(api, addon) or "")


def _helper(
    api: Api, home: Home, addon: Addon, variables: Mapping[str, str], network: str | None
) -> dict[str, Any]:
    """Makes the volume, and describes a container that can fill it."""
    volume = addon_volume(home.owner, addon.name, addon.volume, addon.folder)
    api.call("POST", "/volumes/create", {"Name": volume.name, "Labels": dict(volume.labels)})
    return {
        "labels": {OWNER_LABEL: home.owner},
        "variables": variables,
        "NetworkMode": network or "default",
        "Mounts": requests.volume_mounts([volume]),
        "SecurityOpt": ["no-new-privileges"],
    }


def downloading(
    api: Api,
    home: Home,
    addon: Addon,
    image: str,
    variables: Mapping[str, str],
    network: str | None,
) -> AbstractContextManager[None]:
    """`image` is what the installer is being built from. `install` later waits for this."""
    script = sources.read("image/download.sh").decode()
    argv = ["/bin/sh", "-c", script, "download.sh", addon.folder, *addon.packages]
    helper = _helper(api, home, addon, variables, network)
    return containers.running_meanwhile(api, image, argv, **helper)


def install(
    api: Api,
    home: Home,
    addon: Addon,
    variables: Mapping[str, str],
    network: str | None,
    show: Callable[[str], None],
) -> Installed:
    """Callers hold the image lock."""
    recent: deque[str] = deque(maxlen=_KEPT_LINES)

    def follow(text: str) -> None:
        for line in filter(None, map(str.strip, text.splitlines())):
            recent.append(line)
            show(line)

    argv = [PYTHON, f"{PROGRAMS}/installer/addon.py", serialization.encode(addon).decode()]
    helper = _helper(api, home, addon, variables, network)
    result = containers.run_once(api, addon.installer, argv, follow=follow, **helper)
    try:
        installed: Installed = serialization.decode(result.out, Installed)
    except serialization.MALFORMED:
        said = "\n".join(recent)
        raise InstallError(
            f"cannot install {addon.name}:\n{said}", advice.about(said) or _HINT
        ) from None
    receipts = [*_receipts(home).items(), (_identity(api, addon) or addon.volume, installed)]
    storage.write(home.installed_addons, _Receipts(dict(receipts[-_KEPT_RECEIPTS:])))
    return installed
