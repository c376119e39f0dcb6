"""The container in which a sandbox's inner engine runs, and every restriction relaxed for it."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sandgate.backends.docker import containers, output, products, requests
from sandgate.backends.docker.api import Api, EngineRefused
from sandgate.backends.spec import ENGINE_SYSTEM_CALLS, INNER_ENGINE, EngineSpec
from sandgate.base import logs
from sandgate.base.container_paths import ROOT_LINK, TEMPORARY
from sandgate.base.process import Result
from sandgate.base.serialization import Json

# An engine's default seccomp profile cannot be extended, only replaced. So this file lists the
# system calls that Docker allows any container, as the start of Sandgate's own profile.
_ORDINARY_CALLS = Path(__file__).with_name("ordinary_system_calls.txt")
_SOCKET_FAMILIES = {"unix": 1, "inet": 2, "inet6": 10, "netlink": 16, "packet": 17}
_PERSONALITIES = (0, 8, 0x20000, 0x20008, 0xFFFFFFFF)
_ENOSYS = 38  # A forbidden call fails as "not implemented", so programs try an older one.
# Ubuntu 24.04 lets a process create a user namespace only under a named AppArmor profile.
# `rootlesskit` is such a profile, and restricts nothing else. `unconfined` is the fallback.
_APPARMOR_PROFILES = ("rootlesskit", "unconfined")


def seccomp_profile() -> Json:
    def only_with(name: str, first_argument: int) -> Json:
        condition = {"index": 0, "value": first_argument, "op": "SCMP_CMP_EQ"}
        return {"names": [name], "action": "SCMP_ACT_ALLOW", "args": [condition]}

    names = [*_ORDINARY_CALLS.read_text().split(), *ENGINE_SYSTEM_CALLS]
    return {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": _ENOSYS,
        "syscalls": [
            {"names": names, "action": "SCMP_ACT_ALLOW"},
            *(only_with("socket", family) for family in _SOCKET_FAMILIES.values()),
            *(only_with("personality", value) for value in _PERSONALITIES),
        ],
    }


def _mount_point(folder: str) -> str:
    """Where to mount a volume, so that Podman's tmpfs does not hide it.

    Podman 5 mounts a tmpfs on a read-only container's temporary folders, even where a volume is
    mounted too, and either may end up on top. Longer paths are mounted later, so such a folder gets
    a longer name, through ROOT_LINK.
    """
    return ROOT_LINK + folder if folder in TEMPORARY else folder


def request(spec: EngineSpec, sandbox: Json, options: Sequence[str]) -> Json:
    """The JSON that creates the inner engine's container. Pure.

    `sandbox` is the outer engine's description of the sandbox's container.
    """
    shared = [
        {"Type": "volume", "Source": mount["Name"], "Target": _mount_point(mount["Destination"])}
        for mount in sandbox["Mounts"]
        if mount["Type"] == "volume" and mount["Destination"] in spec.shared_folders
    ]
    return {
        "Image": spec.image,
        "Entrypoint": list(spec.command),
        "Cmd": [],
        "User": "0:0",
        "WorkingDir": "/",
        "Labels": dict(spec.labels),
        "HostConfig": {
            **requests.confinement(spec.limits),
            **requests.shared_namespaces(sandbox["Id"]),
            "CapAdd": ["SETUID", "SETGID"],
            "SecurityOpt": ["no-new-privileges", *options],
            "IpcMode": "private",
            "ReadonlyRootfs": True,
            # Linux lets a nested container mount /proc only if no part of this container's /proc is
            # masked.
            "MaskedPaths": [],
            "ReadonlyPaths": [],
            "Mounts": [*shared, *requests.volume_mounts([spec.data])],
        },
    }


@contextmanager
def _security_options(info: Json) -> Iterator[list[str]]:
    profile = json.dumps(seccomp_profile())
    labels = ["label=disable"] if "name=selinux" in str(info.get("SecurityOptions")) else []
    if not products.is_podman(info):
        yield [f"seccomp={profile}", *labels]
        return
    # Podman takes the path of a profile, where Docker takes its text.
    with tempfile.NamedTemporaryFile("w", prefix="sandgate-seccomp-") as file:
        file.write(profile)
        file.flush()
        yield [f"seccomp={file.name}", "unmask=ALL", *labels]


class DockerInnerEngine(output.OutputWatch):
    def __init__(self, api: Api, name: str, user: tuple[int, int], request: Json) -> None:
        containers.remove(api, name)
        super().__init__(containers.start_attached(api, name, request))
        self._api = api
        self._name = name
        self._user = "{}:{}".format(*user)

    def run(self, argv: Sequence[str], stdin: IO[bytes] | None = None) -> Result:
        return containers.run_in(self._api, self._name, {"Cmd": argv, "User": self._user}, stdin)

    def copy_in(self, image: str, argv: Sequence[str]) -> Result:
        with self._api.download(f"/images/{image}/get") as archive:
            return self.run(argv, archive)

    def destroy(self) -> None:
        containers.remove(self._api, self._name)


def start(api: Api, spec: EngineSpec, sandbox_name: str) -> DockerInnerEngine:
    api.call("POST", "/volumes/create", {"Name": spec.data.name, "Labels": dict(spec.data.labels)})
    info, sandbox = api.call("GET", "/info"), api.call("GET", f"/containers/{sandbox_name}/json")

    def attempt(*options: str) -> DockerInnerEngine:
        name = f"{sandbox_name}-{INNER_ENGINE}"
        return DockerInnerEngine(api, name, spec.user, request(spec, sandbox, options))

    with _security_options(info) as options:
        if "name=apparmor" not in str(info.get("SecurityOptions")):
            return attempt(*options)
        preferred, otherwise = _APPARMOR_PROFILES
        with logs.ignoring(EngineRefused):
            return attempt(*options, f"apparmor={preferred}")
        return attempt(*options, f"apparmor={otherwise}")
