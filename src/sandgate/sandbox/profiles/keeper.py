"""Runs the keeper, which changes a profile's store, and gives the follower's command line.

The keeper runs in a helper container. So no sandbox needs to write to the store, and no login
passes through the host.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

from msgspec import Struct

from sandgate.agents import personal
from sandgate.agents.base import Agent
from sandgate.backends.base import Backend
from sandgate.backends.spec import OWNER_LABEL, Volume
from sandgate.base import process, serialization
from sandgate.base.container_paths import AGENT_VOLUME, PROFILE_STORE, PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.images import sources
from sandgate.sandbox.profiles.volumes import AgentVolumes
from sandgate.workspace.identity import Identity

# The keeper's code comes as an archive on stdin, so that it can run in an image that no project's
# files have influenced.
_UNPACK_AND_RUN = 'cd "$(mktemp -d)" && head -c "$1" | tar -x --no-same-owner && shift && exec "$@"'


def _task_as_json(agent: Agent, task: str, **more: object) -> str:
    about_agent = {
        "login_fields": agent.login_fields,
        "keys_in_settings": agent.keys_in_settings,
        "renewed_logins": agent.renewed_logins,
        "logins_add_up": agent.logins_add_up,
        "credentials": agent.credentials,
        "imports": agent.imports,
        "conversations": agent.conversations,
        "traces": agent.traces,
    }
    places = {"store": PROFILE_STORE, "project": AGENT_VOLUME}
    return json.dumps({"task": task, **places, **about_agent, **more})


def follower_command(agent: Agent, *, once: bool) -> list[str]:
    """The command that runs the follower in a sandbox.

    The follower prints something only if the agent has renewed the login.
    """
    task = "follow-once" if once else "follow"
    return [PYTHON, "-IS", f"{PROGRAMS}/profiles", _task_as_json(agent, task)]


def erase_command(agent: Agent) -> list[str]:
    """The command that removes a login from a sandbox's volume, and prints something if it did."""
    return [PYTHON, "-IS", f"{PROGRAMS}/profiles", _task_as_json(agent, "erase")]


class KeeperResult(Struct):
    changed: bool
    # The parts of the login that were not shared, since they name a program or a host.
    left_out: list[str] = []


def _digests_of_users_files(agent: Agent) -> bytes:
    files = personal.find(agent).files.items()
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files}
    return serialization.encode(digests)


def _pack(stream: IO[bytes], files: Mapping[str, bytes], imports: Mapping[str, Path]) -> None:
    with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, path in imports.items():
            archive.add(path, f"imports/{name}")
    stream.seek(0)


class Keeper:
    def __init__(self, backend: Backend, image: str, agent: Agent, volumes: AgentVolumes) -> None:
        self._backend, self._image, self._agent, self._volumes = backend, image, agent, volumes

    @cached_property
    def _existing_volumes(self) -> dict[str, Volume]:
        """The profile's volumes on the engine, except for the store, by name.

        Each has a mount point of its own, so that one helper container can mount them all.
        """
        labels = self._volumes.labels
        names = [found.name for found in self._backend.list("volume", labels)]
        return {
            name: Volume(name, f"/sandgate/volumes/{number}", labels)
            for number, name in enumerate(names)
            if name != self._volumes.store.name
        }

    def _undivided(self) -> list[Volume]:
        names = (self._volumes.undivided(apart=apart).name for apart in (False, True))
        return [self._existing_volumes[name] for name in names if name in self._existing_volumes]

    def _run(
        self,
        task: str,
        volumes: Sequence[Volume],
        imports: Mapping[str, Path] | None = None,
        **more: object,
    ) -> KeeperResult:
        # If the store is new, the keeper fills it from the volumes that all projects once shared.
        undivided = [] if task == "renew" else self._undivided()
        task_json = _task_as_json(
            self._agent, task, undivided=[each.target for each in undivided], **more
        )
        files = sources.of_profiles()
        if undivided:
            files["users-files.json"] = _digests_of_users_files(self._agent)
        with process.scratch_file() as stream:
            _pack(stream, files, imports or {})
            size = str(os.fstat(stream.fileno()).st_size)
            argv = ["sh", "-c", _UNPACK_AND_RUN, "sh", size, PYTHON, "-IS", "./profiles", task_json]
            mounted = [self._volumes.store, *undivided, *volumes]
            labels = {OWNER_LABEL: self._volumes.owner}
            result = self._backend.run_helper(self._image, argv, labels, mounted, stream)
        if not result.out:
            problem = result.err.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandgateError(
                f"cannot change {self._agent.name}'s volumes: {problem or 'the helper was ended'}",
                "check the engine's disk, and try again",
            )
        answer: KeeperResult = serialization.decode(result.out, KeeperResult)
        return answer

    def share_login(self, made_in: Volume) -> KeeperResult:
        return self._run("login", [made_in])

    def share_renewal(self, made_in: Volume) -> bool:
        return self._run("renew", [made_in]).changed

    def share_files(self, files: Mapping[str, Path]) -> None:
        self._run("import", [], files)

    def log_out(self) -> bool:
        """Remove the login from every project's volume. Returns whether any had a login."""
        others = [each for each in self._existing_volumes.values() if each not in self._undivided()]
        return self._run("logout", others, others=[each.target for each in others]).changed

    @property
    def has_undivided(self) -> bool:
        return bool(self._undivided())

    def give_share(
        self, own: Volume, project: Identity, user: tuple[int, int], *, apart: bool
    ) -> None:
        """Copy a project's part of the undivided volume, which all projects shared, into `own`."""
        source = self._existing_volumes.get(self._volumes.undivided(apart=apart).name)
        self._run(
            "divide",
            [own],
            source=(source or self._undivided()[0]).target,
            slugs=project.slugs if source else [],
            inherits_settings=bool(source) and project.inherits_settings,
            user=user,
        )
