"""What every back end must do alike."""

import os
import signal

import pytest
from support.world import committing, eventually

from sandgate.backends.registry import backend_for
from sandgate.operations import erase


@pytest.fixture(params=["docker", "podman", pytest.param("kubernetes", marks=pytest.mark.node)])
def anywhere(request, make_world, engine):
    if request.param == "kubernetes":
        return request.getfixturevalue("on_node")()
    url = (
        engine if request.param == "docker" else request.getfixturevalue("private_engine")("podman")
    )
    return make_world(url)


def kinds_of(ws):
    return {resource.kind for resource in erase.resources_of(ws)}


def test_a_sandbox_is_confined_and_carries_any_bytes(anywhere):
    anywhere.configure(limits={"memory": "600m", "cpus": 1})
    anywhere.sg("up")
    seen = anywhere.sg("inspect", "--json").json
    assert (seen["read_only_root"], seen["privileged"], seen["capabilities"]) == (False, False, [])
    assert (seen["network_mode"], seen["limits"]["memory"], seen["limits"]["cpus"]) == (
        "none",
        "600m",
        1,
    )
    assert anywhere.agent("tail -n +2 /proc/net/route; ! touch /usr/x && ! unshare -U true") == ""
    anywhere.sg("allow", "named.test")
    anywhere.agent("getent hosts named.test; sudo touch /usr/x; ! sudo touch /own/x")
    (anywhere.root / "bytes").write_bytes(data := bytes(range(256)) * 4096)
    anywhere.sg("cp", anywhere.root / "bytes", ":/tmp/bytes")
    anywhere.sg("cp", ":/tmp/bytes", anywhere.root / "back")
    assert (anywhere.root / "back").read_bytes() == data
    anywhere.sh("exit 7", code=7)


def test_work_outlasts_a_killed_supervisor_and_rm_leaves_nothing(anywhere, in_process):
    in_process(anywhere)
    anywhere.agent(f"echo kept >~/note; touch /tmp/gone; {committing('a')}; echo loose >loose")
    ws = anywhere.workspace()
    assert kinds_of(ws) == {"container", "volume"}
    os.kill(anywhere.supervisor(), signal.SIGKILL)
    eventually(lambda: kinds_of(ws) == {"volume"}, 60, 0.5)
    assert anywhere.sh("cat ~/note loose; ls /tmp").stdout == "kept\nloose\n"
    anywhere.push("--commit-all")
    assert (anywhere.repo / "loose").exists() and anywhere.subjects()[1] == "agent a"
    anywhere.sg("rm")
    assert kinds_of(ws) == set()
    backend_for(ws.home, ws).instance("sandgate-never-was").destroy()
