"""Installs an add-on into its volume, and records on the host what each volume holds."""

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
from sandgate.base.container_paths import PROGRAMS, RUNTIME_PYTHON
from sandgate.base.errors import InstallError
from sandgate.base.paths import Home
from sandgate.images import sources
from sandgate.images.addons import Addon, Installed

_KEPT_LINES = 12
_KEPT_RECEIPTS = 200
_HINT = "check the network and image.registries; behind a company proxy, see image.ca_certs"


class _Receipts(Struct):
    """The host's cache of what is installed in each add-on's volume.

    The real receipts are inside the volumes, but reading one there means starting a container.
    """

    by_volume: dict[str, Installed] = {}


def _volume_identity(api: Api, addon: Addon) -> str | None:
    """The name and creation time of the add-on's volume, or None if there is no such volume.

    The time is included because a volume that was pruned and created again has the same name, but
    is empty.
    """
    found = api.find(f"/volumes/{addon.volume}")
    return f"{addon.volume} {found['CreatedAt']}" if found else None


def _receipts(home: Home) -> dict[str, Installed]:
    return (storage.read_unless_damaged(home.installed_addons, _Receipts) or _Receipts()).by_volume


def find(api: Api, home: Home, addon: Addon) -> Installed | None:
    return _receipts(home).get(_volume_identity(api, addon) or "")


def _prepare_helper(
    api: Api, home: Home, addon: Addon, variables: Mapping[str, str], network: str | None
) -> dict[str, Any]:
    """Create the add-on's volume, and return the options for a container that can fill it."""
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
    """Start downloading the add-on's npm packages while the installer's image is being built.

    The download runs in `image`, the parent of that build. `install` later waits for it to end.
    """
    script = sources.read("image/download.sh").decode()
    argv = ["/bin/sh", "-c", script, "download.sh", addon.folder, *addon.packages]
    helper = _prepare_helper(api, home, addon, variables, network)
    return containers.background_helper(api, image, argv, **helper)


def install(
    api: Api,
    home: Home,
    addon: Addon,
    variables: Mapping[str, str],
    network: str | None,
    show: Callable[[str], None],
) -> Installed:
    """Run the installer on the add-on's volume. The caller must hold the image lock."""
    recent: deque[str] = deque(maxlen=_KEPT_LINES)

    def follow(text: str) -> None:
        for line in filter(None, map(str.strip, text.splitlines())):
            recent.append(line)
            show(line)

    argv = [RUNTIME_PYTHON, f"{PROGRAMS}/installer/addon.py", serialization.encode(addon).decode()]
    helper = _prepare_helper(api, home, addon, variables, network)
    result = containers.run_once(api, addon.installer, argv, follow=follow, **helper)
    try:
        installed: Installed = serialization.decode(result.out, Installed)
    except serialization.MALFORMED:
        said = "\n".join(recent)
        raise InstallError(
            f"cannot install {addon.name}:\n{said}", advice.explain(said) or _HINT
        ) from None
    receipts = [*_receipts(home).items(), (_volume_identity(api, addon) or addon.volume, installed)]
    storage.write(home.installed_addons, _Receipts(dict(receipts[-_KEPT_RECEIPTS:])))
    return installed
