"""Engines that cannot run here, as their documented answers describe them."""

import os
import socket

import pytest
from support.scripted_engine import ScriptedEngine, reply

from sandgate.backends import registry
from sandgate.backends.docker import builder, replies
from sandgate.base import system
from sandgate.base.errors import EngineError
from sandgate.base.report import Reporter
from sandgate.config.endpoint import Endpoint
from sandgate.config.schema import ImageSettings, Registries, Settings
from sandgate.images.recipe import recipe_for

SOUND = {
    "MemTotal": 8 << 30,
    "NCPU": 4,
    "MemoryLimit": True,
    "CpuCfsQuota": True,
    "PidsLimit": True,
}
DESKTOP = {"OperatingSystem": "Docker Desktop"}
PODMAN = {"BuildahVersion": "1.39", "SecurityOptions": ["name=rootless"], "CgroupVersion": "2"}


@pytest.fixture
def engine(world, closing):
    scripted = closing(ScriptedEngine(world.root / "engine.sock"))
    world.env["DOCKER_HOST"] = scripted.url
    return scripted


def doctor(world, engine, info):
    engine.answers["/info"] = reply(SOUND | info)
    for user in ((0, 0), (os.getuid(), os.getgid())):
        tag = recipe_for(world.home, Settings(), user).project.tag
        engine.answers[f"/images/{tag}/json"] = reply({}, 404)
    checks = world.sg("doctor", "--json", code=None).json["checks"]
    return {check["id"]: check["remedy"] for check in checks if check["status"] != "pass"}


@pytest.mark.parametrize(("name", "user"), [("linux", (0, 0)), ("wsl", (5, 6)), ("mac", (5, 6))])
def test_whom_docker_desktop_runs_the_sandbox_as(pretend, monkeypatch, name, user):
    pretend(name)
    monkeypatch.setattr(os, "getuid", lambda: 5)
    monkeypatch.setattr(os, "getgid", lambda: 6)
    assert replies.capabilities(Endpoint("unix:///x", "the test"), DESKTOP).user == user


@pytest.mark.parametrize(
    ("name", "info", "check", "fix"),
    [
        ("mac", DESKTOP | {"MemTotal": 2 << 30}, "memory", "Settings, Resources"),
        ("wsl", DESKTOP | {"MemTotal": 2 << 30}, "memory", ".wslconfig"),
        ("wsl", DESKTOP | {"OSType": "windows"}, "containers", "Switch to Linux"),
        ("mac", {"Name": "colima", "MemTotal": 2 << 30}, "memory", "colima start --memory"),
        ("mac", {"Name": "colima", "SystemTime": "2020-01-01T00:00:00Z"}, "clock", "restart"),
        ("mac", {"OperatingSystem": "OrbStack", "MemTotal": 1 << 30}, "memory", "orb config"),
        ("linux", {"DockerRootDir": "/var/snap/docker/common"}, "snap", "snap remove docker"),
        ("linux", {"Driver": "vfs"}, "storage", "fuse-overlayfs"),
    ],
)
def test_doctor_names_the_fix(world, engine, pretend, name, info, check, fix):
    pretend(name)
    assert check not in doctor(world, engine, {})
    assert fix in doctor(world, engine, info)[check]


@pytest.mark.parametrize(
    ("name", "path", "fix"),
    [
        ("mac", ".docker/run/docker.sock", "open Docker Desktop"),
        ("mac", ".colima/default/docker.sock", "colima start"),
        ("mac", ".orbstack/run/docker.sock", "orb start"),
        ("mac", "podman/api.sock", "podman machine start"),
        ("wsl", "docker.sock", "WSL integration"),
        ("linux", "podman/podman.sock", "podman.socket"),
    ],
)
def test_an_engine_that_is_not_running_is_started_in_its_own_way(world, pretend, name, path, fix):
    pretend(name)
    assert (
        fix in world.sg("doctor", env={"DOCKER_HOST": f"unix://{world.root}/{path}"}, code=1).text
    )


def test_a_rootless_podman_without_the_cpu_controller_or_ids(world, engine):
    host = {"cgroupControllers": ["memory", "pids"], "idMappings": {"uidmap": [{"size": 1}]}}
    engine.answers["/v4.0.0/libpod/info"] = reply({"host": host})
    found = doctor(world, engine, PODMAN)
    assert "Delegate=cpu" in found["cgroups"] and "--add-subuids" in found["user-ids"]
    limits = (
        registry.backend_at(Endpoint(engine.url, "the test"))
        .probe()
        .effective_limits(Settings().limits)
    )
    assert limits.cpus is None and limits.memory and limits.pids


def test_the_snaps_refusal_is_explained(engine):
    said = "exec /sbin/docker-init: operation not permitted"
    engine.answers["/info"] = reply({"message": said}, 500)
    backend = registry.backend_at(Endpoint(engine.url, "the test"))
    with pytest.raises(EngineError) as raised:
        backend.probe()
    assert "snap remove docker" in raised.value.hint and "snap" in backend.advice_about(said)


def test_a_bug_report_has_the_set_up_and_no_secret(world, engine):
    world.env["HTTPS_PROXY"] = "http://me:proxy-password@127.0.0.1:1"
    world.configure(env={"TOKEN": "from-the-settings"})
    doctor(world, engine, DESKTOP | {"HttpProxy": "http://me:engines-password@proxy.test"})
    done = world.sg("doctor", "--json", code=None)
    assert done.json["engine"]["product"] == "Docker Desktop" and done.json["python"]
    assert (
        "env.TOKEN" in done.json["settings"] and "HTTPS_PROXY" in done.json["system"]["variables"]
    )
    world.configure(limits={"memory": "pasted-by-mistake"})
    said = done.text + world.sg("doctor", "--json", code=1).text
    assert not any(secret in said for secret in ("-password", "from-the-settings", "pasted-by"))


def test_the_engine_that_works_is_used(world, engine, monkeypatch):
    with socket.socket(socket.AF_UNIX) as unusable:
        unusable.bind(str(world.root / "docker.sock"))
        usual = [world.root / "docker.sock", world.root / "engine.sock"]
        monkeypatch.setattr(system, "engine_sockets", lambda: usual)
        assert registry.current_endpoint(world.home).url == engine.url


def test_podman_on_a_mac_is_found_through_its_machine(world, engine, pretend, monkeypatch):
    pretend("mac")
    monkeypatch.setenv("PATH", world.program("podman", f"echo {world.root}/engine.sock")["PATH"])
    monkeypatch.setattr(system, "engine_sockets", lambda: [world.root / "absent.sock"])
    endpoint = registry.current_endpoint(world.home)
    assert (endpoint.url, endpoint.on_demand) == (engine.url, False)


@pytest.mark.parametrize(
    ("name", "host"), [("mac", "host.docker.internal"), ("linux", "127.0.0.1")]
)
def test_a_build_reaches_the_hosts_loopback(world, engine, pretend, monkeypatch, name, host):
    def build(api, context, layer, tag, arguments, *_, **__):
        raise EngineError(f"{arguments['https_proxy']} {arguments['NPM_MIRROR']}")

    pretend(name)
    monkeypatch.setenv("https_proxy", "http://me:localhost@127.0.0.1:3128")
    monkeypatch.setattr(builder.sdk, "build", build)
    image = ImageSettings(registries=Registries(npm="http://127.0.0.1:4873"))
    recipe = recipe_for(world.home, Settings(image=image), (0, 0))
    engine.answers |= {"/info": reply(SOUND), "/networks": reply([])}
    engine.answers[f"/images/{recipe.base.parent}/json"] = reply({"Id": "x"})
    engine.answers[f"/images/{recipe.project.tag}/json"] = reply({}, 404)
    with pytest.raises(EngineError, match=f"^http://me:localhost@{host}:3128 http://{host}:4873$"):
        registry.backend_at(Endpoint(engine.url, "the test")).ensure_image(
            world.home, recipe, Reporter()
        )
