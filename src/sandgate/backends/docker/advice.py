"""Hints for the user, chosen by the error messages that engines are known to give. Pure."""

from __future__ import annotations

import re

LEAVE_SNAP = (
    "Docker from Ubuntu's snap cannot start a container that may gain no privileges. Run"
    " `sudo snap remove docker`, which deletes its images and volumes, and install the docker.io"
    " or podman package"
)
ADD_SUBORDINATE_IDS = (
    "a rootless engine needs a range of user ids. Run `sudo usermod --add-subuids 100000-165535"
    " --add-subgids 100000-165535 $USER`, and for Podman then `podman system migrate`"
)
DELEGATE = (
    "use cgroup v2. For a rootless engine, put `Delegate=cpu memory pids` under [Service] in"
    " /etc/systemd/system/user@.service.d/delegate.conf, and log in again"
)

_ADVICE_BY_PATTERN = {
    r"docker-init.*operation not permitted": LEAVE_SNAP,
    r"insufficient UIDs or GIDs|no subuid ranges|newuidmap": ADD_SUBORDINATE_IDS,
    r"controller .* is not available|cpu\.max.*no such file": DELEGATE,
    r"catatonit|container-init binary": "Podman needs an init program: install catatonit",
    r"no space left on device": "the engine's disk is full; `sandgate gc` frees Sandgate's share",
    r"mounts denied|not shared from the host": "share that folder in your engine's settings",
    r"no matching manifest|no image found in (manifest|image index)|exec format error": (
        "the image is for another processor; for a service, set `platform: linux/amd64`"
    ),
    r"is manually paused": "resume Docker Desktop from its menu",
}


def explain(said: str) -> str:
    """The hint for an engine's error message, or "" if the message is not a known one."""
    for pattern, advice in _ADVICE_BY_PATTERN.items():
        if re.search(pattern, said, re.IGNORECASE):
            return advice
    return ""
