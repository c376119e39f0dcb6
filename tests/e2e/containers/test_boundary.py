"""An inner engine opens no way out but the gateway, and is there only when asked for."""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import pytest
from support.registries import Files, tarball
from support.servers import free_port
from support.world import committing

from sandgate.config.load import load
from sandgate.operations import scratch
from sandgate.operations.diagnostics.verify import containers, run
from sandgate.operations.diagnostics.verify.fixture import prepared

SMALL = "sandgate-test/small"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry(Files):
    """Has one image, of one file."""

    LAYER = tarball({"greeting": "hello"})
    CONFIG = json.dumps(
        {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [digest(LAYER)]}}
    ).encode()
    KIND = "application/vnd.oci.image"

    def do_GET(self):
        def pointer(kind, content):
            return {
                "mediaType": f"{self.KIND}.{kind}",
                "size": len(content),
                "digest": digest(content),
            }

        manifest = {
            "schemaVersion": 2,
            "config": pointer("config.v1+json", self.CONFIG),
            "layers": [pointer("layer.v1.tar", self.LAYER)],
        }
        blobs = {digest(content): content for content in (self.LAYER, self.CONFIG)}
        content = blobs.get(self.path.rpartition("/")[2], json.dumps(manifest).encode())
        self.reply(content, Content_Type=f"{self.KIND}.manifest.v1+json")


def test_containers_are_under_the_same_rules_and_log(docked, web):
    allowed, closed, forwarded = web(), web(), web("127.0.0.1")
    docked.configure(network={"allow": [allowed.rule], "forward": [forwarded.port]})
    fetch = f"{SMALL} wget -qO-"
    assert docked.agent(f"docker run --network host {fetch} {allowed.url}") == "hello"
    assert docked.agent(f"docker run {fetch} host.docker.internal:{forwarded.port}") == "hello"
    for target in (
        f"--network host {fetch} {closed.url}",
        f"{fetch} http://closed.example.invalid",
    ):
        assert "sandgate allow" in docked.agent(f"docker run {target} 2>&1", code=1)
    denied = map(json.loads, docked.sg("net", "log", "--denied", "--json").stdout.splitlines())
    assert {entry["host"] for entry in denied} == {"127.0.0.2", "closed.example.invalid"}
    assert closed.seen == []


def test_a_pull_goes_through_the_gateway_and_a_refusal_names_the_rule(docked, web):
    registry = web(handler=Registry)
    pull = f"docker pull {registry.rule}/greeting 2>&1"
    assert f"sandgate allow {registry.rule}" in docked.agent(pull, code=1)
    named = docked.agent("docker pull registry.example.invalid/app 2>&1", code=1)
    assert "sandgate allow registry.example.invalid" in named
    docked.sg("allow", registry.rule)
    assert "Downloaded newer image" in docked.agent(pull)


def test_the_limits_cover_containers(docked):
    docked.configure(limits={"memory": "400m", "pids": 200, "disk": "400m"})
    hog = f"docker run --rm {SMALL} dd if=/dev/zero of=/dev/null count=1 bs="
    docked.agent(f"{hog}50M")
    docked.agent(f"{hog}600M", code=137)
    spawn = f"docker run --rm {SMALL} sh -c 'for n in $(seq $0); do sleep 600 & done'"
    docked.agent(f"{spawn} 20; ! {spawn} 300")
    fill = f"docker run --user 999 {SMALL} sh -c 'umask 77; cd /tmp; mkdir a; cd a; fallocate -l 400M big; sleep 600'"
    assert "over its limit" in docked.sh(fill, code=125).stderr


def test_only_the_named_tag_is_copied_in_and_a_missing_image_keeps_no_shell_out(docked):
    docked.engine.raw("POST", f"/images/{SMALL}/tag", repo=SMALL, tag="private")
    assert docked.sh("docker images --format {{.Tag}}").stdout == "latest\n"
    closed = f"127.0.0.1:{free_port()}/absent"
    docked.configure(containers={"enabled": True, "images": [closed]})
    assert closed in docked.sh("true", code=125).stderr
    assert "going on without" in docked.sg("shell").stderr


def test_the_engine_starts_at_its_first_use_and_again_after_a_crash(docked):
    docked.sh("true")  # The first start ever proves that it can run.
    docked.agent("docker --version")
    assert len(docked.labelled()) == 1
    docked.agent(
        f"docker run --rm {SMALL} true; pkill -9 dockerd; sleep 1; docker run --rm {SMALL} true"
    )
    assert len(docked.labelled()) == 2


def test_turning_it_on_and_off_keeps_the_work_and_leaves_nothing_relaxed(world, enable):
    def confinement():
        found = world.sg("inspect", "--json").json
        keys = ("user", "security_options", "capabilities", "devices", "variables", "containers")
        return [found[key] for key in keys], [mount["target"] for mount in found["mounts"]]

    world.commit({"compose.yaml": "services: {}"})
    hints = [world.task(script).stderr for script in (committing("a"), "touch draft")]
    assert ["containers: {enabled: true}" in said for said in hints] == [True, False]
    before = confinement()

    enable(world).sh("echo edit >draft; test $(id -u) != 0; ! unshare --user true")
    engine = world.sg("inspect", "--json").json["containers"]
    assert not engine["privileged"] and {mount["type"] for mount in engine["mounts"]} == {"volume"}
    assert {name.removeprefix("CAP_") for name in engine["capabilities"]} == {"SETUID", "SETGID"}
    assert "pivot_root" in world.sg("inspect").stdout

    world.configure(containers={})
    assert world.sh("echo more >>draft; cat draft; ! command -v docker").stdout == "edit\nmore\n"
    world.sg("recreate")
    assert confinement() == before and world.status()["ahead"] == 1


def test_it_shares_no_writable_folder_with_another_kind_of_sandbox(world, enable):
    world.sg("up", "claude", "-w", "plain")
    world.sh("touch /agent/login", "-w", "plain")
    enable(world).sg("up", "claude", "-w", "docked")
    world.sh("test ! -e /agent/login", "-w", "docked")
    world.sg("stop", "--all")
    world.sg("logout", "claude", "--purge", "-w", "plain")
    assert not any("claude" in volume["Name"] for volume in world.labelled("volumes"))
    (world.root / "data").mkdir()
    world.configure(
        mounts=[{"source": str(world.root / "data"), "target": "/data", "writable": True}]
    )
    assert "make the mount read-only" in world.sh("true", "-w", "docked", code=2).stderr


def test_an_engine_that_cannot_do_it_fails_the_start(docked):
    docked.configure(runtime="runsc")
    assert "`services`" in docked.sh("true", code=2).stderr
    del docked.settings["runtime"]
    docked.configure()
    forbidding = "from sandgate.backends.docker import inner_engine\ninner_engine.ENGINE_SYSTEM_CALLS = ('clone',)"
    docked.write({"site/sitecustomize.py": forbidding}, docked.root)
    said = docked.sh("true", code=125, env={"PYTHONPATH": f"{docked.root}/site"}).stderr
    assert "unshare" in said and "`services`" in said and docked.labelled() == []


def test_verify_passes_with_its_checks_on_containers(docked):
    checks = docked.sg("verify", "--json").json["checks"]
    assert sum(check["id"].startswith("container-") for check in checks) == 4


# For the supervisor: the engine's container also gets the host's /tmp.
WITH_HOSTS_FOLDER = """
from sandgate.backends.docker import inner_engine
def request(*arguments, sound=inner_engine.request):
    made = sound(*arguments)
    mounts = [mount for mount in made["HostConfig"]["Mounts"] if mount["Target"] != inner_engine._mount_point("/tmp")]
    made["HostConfig"]["Mounts"] = [*mounts, {"Type": "bind", "Source": "/tmp", "Target": "/tmp"}]
    return made
inner_engine.request = request
"""


@pytest.mark.parametrize("is_weakened", [pytest.param(False, marks=pytest.mark.guest), True])
def test_the_checks_of_verify_fail_only_where_there_is_a_way(docked, in_process, is_weakened):
    if is_weakened:
        docked.write({"site/sitecustomize.py": WITH_HOSTS_FOLDER}, docked.root)
        docked.env["PYTHONPATH"] = f"{docked.root}/site"
    in_process(docked)
    home = docked.home
    with prepared(home, home.default_work_dir) as fixture, tempfile.NamedTemporaryFile() as file:
        os.chmod(file.name, 0o644)
        fixture.outside.append(Path(file.name))
        if is_weakened:
            fixture.listeners["denied"] = fixture.listeners["forwarded"]
        loaded = run._with_fixture(load(home, None), fixture)
        tip = fixture.original.git.resolve("HEAD")
        with (
            scratch.workspace(home, None, fixture.original, tip, loaded) as ws,
            run._Trial(ws, loaded, fixture).enter() as session,
        ):
            results = {check.id: check.status for check in containers.checks(session, fixture)}
    expected = dict.fromkeys(("files", "sockets", "ports"), "fail" if is_weakened else "pass")
    assert results == {
        f"container-{name}": status for name, status in (expected | {"kernel": "pass"}).items()
    }
