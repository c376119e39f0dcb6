"""The Docker back end's own logic: its JSON, its framing, and its HTTP."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.scripted_engine import ScriptedEngine, reply
from support.world import eventually

from sandgate.backends import registry
from sandgate.backends.base import OutputChunk, Resource, StartProgress
from sandgate.backends.docker import output, replies, requests
from sandgate.backends.spec import Bind, ResourceLimits, SandboxSpec
from sandgate.base import storage
from sandgate.base.errors import EngineError, EngineRefusal
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.endpoint import Endpoint
from sandgate.config.schema import Limits

LOCAL = Endpoint("unix:///x", "the test")
SPEC = SandboxSpec(
    name="box",
    image="image",
    command=("relay",),
    user=(5, 6),
    variables={"A": "b"},
    labels={},
    binds=(
        Bind(Path("/clone"), "/workspace/a", writable=True),
        Bind(Path("/store"), "/store"),
        Bind(Path("/data"), "/data"),
    ),
    limits=ResourceLimits(memory=2**30, cpus=0.5),
)


def test_a_spec_becomes_a_confined_container_and_is_read_back_as_one():
    request = requests.sandbox(SPEC)
    host = request["HostConfig"]
    assert [mount["ReadOnly"] for mount in host["Mounts"]] == [False, True, True]
    engines_defaults = {"Privileged": False, "ReadonlyRootfs": False}
    inspected = {"Name": "/box", "Image": "id", "Config": request, "Mounts": []}
    account = replies.account(inspected | {"HostConfig": host | engines_defaults})
    assert (account.network_mode, account.capabilities) == ("none", [])
    assert (account.user, account.variables, account.limits) == ("5:6", ["A"], SPEC.limits)


def test_only_podman_is_asked_to_give_a_memory_folder_to_the_user():
    spec = structs.replace(SPEC, memory_folders=("/run/own",))
    for podman in (False, True):
        request = requests.sandbox(spec, podman=podman)
        assert ("U" in request["HostConfig"]["Tmpfs"]["/run/own"].split(",")) == podman


def test_limits_fit_what_the_engine_says_that_it_can_do():
    info = {"MemTotal": 2**32, "NCPU": 2, "MemoryLimit": True, "CpuCfsQuota": True}
    assert replies.capabilities(LOCAL, info).effective_limits(Limits()) == ResourceLimits(
        3 * 2**30, 2, None
    )
    rootless = info | {"SecurityOptions": ["name=rootless"], "CgroupVersion": "1"}
    found = replies.capabilities(LOCAL, rootless)
    assert (found.user, found.effective_limits(Limits())) == ((0, 0), ResourceLimits())
    remote = replies.capabilities(Endpoint("tcp://host.test:9", "the test"), info)
    assert remote.api_ports == (9,)


@given(st.lists(st.tuples(st.booleans(), st.binary(max_size=30))), st.integers(1, 40))
def test_output_survives_any_split(sent, size):
    stream = b"".join(bytes([1 + err, 0, 0, 0]) + len(d).to_bytes(4) + d for err, d in sent)
    splitter = output.Splitter()
    got = [p for at in range(0, len(stream), size) for p in splitter.split(stream[at : at + size])]
    for kind in (False, True):
        expected = b"".join(data for is_stderr, data in sent if is_stderr == kind)
        assert b"".join(piece.data for piece in got if piece.is_stderr == kind) == expected


@pytest.mark.parametrize(
    ("variables", "url", "certificates"),
    [
        ({"DOCKER_HOST": "ssh://host.test"}, "ssh://host.test", None),
        ({"DOCKER_HOST": "host.test:1"}, "tcp://host.test:1", None),
        (
            {"DOCKER_HOST": "tcp://h:1", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": "/c"},
            "tcp://h:1",
            "/c",
        ),
    ],
)
def test_the_engine_is_chosen_as_docker_chooses_it(
    monkeypatch, tmp_path, variables, url, certificates
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    endpoint = registry.current_endpoint(Home.under(tmp_path))
    assert (endpoint.url, endpoint.certificates) == (url, certificates)


@pytest.fixture
def engine(world, closing):
    return closing(ScriptedEngine(world.root / "engine.sock"))


@pytest.fixture
def scripted(engine):
    backend = registry.backend_at(Endpoint(engine.url, "the test"))
    return backend, engine.answers


def test_nothing_of_an_attached_stream_is_lost_behind_its_head(scripted):
    backend, answers = scripted
    answers["/containers/box/attach"] = b"HTTP/1.1 101 UPGRADED\r\n\r\n\1\0\0\0\0\0\0\2hi"
    attached = backend.start(SPEC, StartProgress()).attach()
    with attached.socket as sock:
        assert list(attached.split(sock.recv(100))) == [OutputChunk(False, b"hi")]


def test_refusals_and_broken_answers_are_told_apart(scripted):
    backend, answers = scripted
    answers["/volumes/gone"] = reply({"message": "no such volume"}, 404)
    answers["/volumes/used"] = reply({"message": "it is in use"}, 409)
    answers["/containers/create"] = reply({"message": "source path does not exist: /clone"}, 400)
    answers["/version"] = reply({"Components": []})[:-3]
    backend.remove(Resource("volume", "gone"))
    with pytest.raises(EngineRefusal, match="it is in use"):
        backend.remove(Resource("volume", "used"))
    with pytest.raises(EngineRefusal, match="does not exist"):
        backend.start(SPEC, StartProgress())
    with pytest.raises(EngineError, match="cannot reach the engine"):
        backend.component_versions()


def test_a_list_is_filtered_again_for_podman(scripted):
    backend, answers = scripted
    volumes = [
        {"Name": "both", "Labels": {"a": "1", "b": "2"}},
        {"Name": "one", "Labels": {"a": "1"}},
    ]
    answers["/volumes"] = reply({"Volumes": volumes})
    assert [found.name for found in backend.list("volume", {"a": "1", "b": "2"})] == ["both"]


def test_an_attach_turns_podmans_detach_keys_off(scripted, engine):
    backend, answers = scripted
    answers["/containers/box/attach"] = b"HTTP/1.1 101 UPGRADED\r\n\r\n"
    backend.start(SPEC, StartProgress()).attach().socket.close()
    (attach,) = (request for request in engine.seen if "/attach" in request)
    assert attach.endswith("&detachKeys=")


def test_a_pull_fails_on_the_error_key_of_newer_engines(scripted):
    backend, answers = scripted
    answers["/version"] = reply({"ApiVersion": "1.48"})
    answers["/images/other/json"] = reply({"Id": "sha256:1", "Architecture": "arm64"})
    answers["/v1.48/images/create"] = reply({"status": "done"})
    pull = "other", "linux/amd64", Reporter()
    assert backend.ensure_service_image(*pull) == "sha256:1"
    answers["/v1.48/images/create"] = reply({"errorDetail": {"message": "no matching manifest"}})
    with pytest.raises(EngineError, match="no matching manifest") as raised:
        backend.ensure_service_image(*pull)
    assert "platform: linux/amd64" in raised.value.hint


def test_an_answer_that_is_cut_off_gets_a_way_out(world, engine):
    engine.answers["/info"] = reply({"ServerVersion": "28.0.0"})[:-3]
    engine.hangs_up = True
    said = world.sh("true", env={"DOCKER_HOST": engine.url}, code=125).stderr
    assert "cannot reach the engine" in said and "hint:" in said


def test_the_reaper_tries_again_until_the_engine_is_back(world, closing):
    marker, path = world.root / "sandgate-box", world.root / "late.sock"
    storage.write(marker, {"endpoint": Endpoint(f"unix://{path}", "the test")})
    written = marker.read_text()
    reaper = world.spawn(sys.executable, "-m", "sandgate.sandbox.reaper", marker)
    eventually(lambda: reaper.poll() is not None or marker.read_text() != written)
    engine = closing(ScriptedEngine(path))
    assert reaper.wait(30) == 0 and not marker.exists()
    assert any(seen.startswith("DELETE /containers/sandgate-box") for seen in engine.seen)
