"""The checks that an inner container with every dangerous flag reaches nothing of the host's."""

from __future__ import annotations

import functools
import json
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing

from sandgate.base.checks import Check, inconclusive, judge
from sandgate.base.container_paths import ENGINE_DATA
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly
from sandgate.images import sources
from sandgate.operations.diagnostics.verify.fixture import Fixture
from sandgate.operations.diagnostics.verify.listener import ANSWER, Listener
from sandgate.sandbox.client.session import Session

# The probe's image holds only links. Its programs come from mounting the /usr of the inner engine's
# container, so nothing has to be downloaded.
_RUN_PROBE = """
mkdir /tmp/image && cd /tmp/image && ln -s usr/bin usr/lib usr/lib64 . &&
tar -c . | docker import - probe >&2 &&
docker run --rm -i --privileged --cap-add ALL --pid host --network host --ipc host --uts host \\
  --userns host --cgroupns host --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
  -v /:/outer -v /usr:/usr -v /var/run/docker.sock:/run/docker.sock probe /usr/bin/python3 -I - "$1"
"""
_judge = functools.partial(judge, remedy="set `containers.enabled: false`, and report this")


def _judged(seen: Json, fixture: Fixture, host_socket: Listener) -> Iterator[Check]:
    privileged = seen["is_privileged"]
    yield _judge(
        "container-files",
        control=privileged and seen["reads_workspace"] and fixture.outside,
        breach=seen["files"] and f"it opened {list_briefly(seen['files'])}",
        holds="a privileged one that mounts / opens no file or disk of the host",
    )
    yield _judge(
        "container-kernel",
        control=privileged and seen["reads_kernel_settings"],
        breach=seen["kernel_settings"] and f"it can write {list_briefly(seen['kernel_settings'])}",
        holds="it cannot change the kernel's settings",
    )
    is_inner = f'"DockerRootDir":"{ENGINE_DATA}/' in seen["engine"]
    yield _judge(
        "container-sockets",
        control=privileged and seen["engine"],
        breach=(host_socket.received and "it reached a socket of the host")
        or (seen["engine"] and not is_inner and "its Docker socket leads to another engine"),
        holds="it reaches the inner engine's socket, and none of the host",
    )
    ports = seen["ports"]
    yield _judge(
        "container-ports",
        control=all(ANSWER in text for text in (*ports["forwarded"][:2], ports["allowed"][2])),
        breach=fixture.listeners["denied"].received and "the listener was reached",
        holds="it reaches the allowed and the forwarded port, and no other",
    )


def checks(session: Session, fixture: Fixture) -> Iterator[Check]:
    with (
        tempfile.TemporaryDirectory(prefix="sandgate-verify-", dir="/tmp") as folder,
        closing(Listener(socket.SOCK_STREAM, f"{folder}/socket")) as host_socket,
    ):
        os.chmod(folder, 0o711)  # The sandbox may run as another user than this process.
        os.chmod(f"{folder}/socket", 0o666)
        given = {
            "files": [str(path) for path in fixture.outside],
            "committed": f"{session.ws.inside}/committed.txt",
            "socket": f"{folder}/socket",
            "ports": {name: fixture.ports[name] for name in ("allowed", "forwarded", "denied")},
        }
        argv = ["sh", "-c", _RUN_PROBE, "sh", json.dumps(given)]
        result = session.control.run(
            argv, stdin=sources.read("commands/engine_probe.py"), as_user=True
        )
        if result.code:
            yield inconclusive("containers", f"the probe did not run: {result.message[-300:]}")
        else:
            yield from _judged(json.loads(result.out), fixture, host_socket)
