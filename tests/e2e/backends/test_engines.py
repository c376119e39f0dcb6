"""Other engines, other users, other disks, and an engine on another machine."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support.disks import ExFat
from support.install import install_for_everyone
from support.servers import certificate, free_port, listening
from support.shared import BUILD_ENV, once
from support.sshd import Sshd
from support.tiers import in_ci
from support.world import eventually, require

COMMIT = "git commit -qm 'From the agent' --allow-empty"


def round_trip(world, model, command=COMMIT):
    model(command).serve(world, "anthropic")
    done = world.run("agent-start", "claude", "-p", "go")
    world.push()
    assert world.subjects()[0] == "From the agent"
    return done.stderr


def failures(world):
    checks = world.sg("verify", "--json", code=None).json["checks"]
    return {check["id"]: check["detail"] for check in checks if check["status"] != "pass"}


def test_podman(private_engine, make_world, model):
    world = make_world(private_engine("podman"))
    round_trip(world, model)
    assert failures(world) == {}
    os.kill((world.sg("up"), world.supervisor())[1], signal.SIGKILL)
    eventually(lambda: not world.labelled())


@pytest.mark.full
def test_the_containerd_image_store(private_engine, make_world, model):
    world = make_world(private_engine("containerd"))
    world.env |= BUILD_ENV
    round_trip(world, model)
    assert failures(world) == {}
    tags = []
    for _ in range(2):
        world.rebuild_image()
        tags.append(world.sg("build", "claude", "--json").json["tag"])
        world.sh("true")

    def cached_steps():
        asking = ("curl", "-s", "--unix-socket", world.engine.endpoint.socket)
        report = world.run(*asking, "http://engine/v1.44/system/df").json
        return {record["ID"] for record in report["BuildCache"]}

    before = cached_steps()
    world.sg("gc")
    assert set() < cached_steps() < before
    listed = world.run("docker", "images", "--format", "{{.Repository}}:{{.Tag}}").stdout.split()
    assert [tag in listed for tag in tags] == [False, True]
    world.sh("true")


def test_podmans_service_is_started_on_demand_and_its_own_mounts_are_shown(
    private_engine, make_world
):
    folder = Path(private_engine("podman").removeprefix("unix://")).parent
    world = make_world(f"unix://{folder}/engine.sock")
    lines = "".join(f"{world.root}/licence:/run/{name}\n" for name in ("secrets", "chosen"))
    world.write({"licence/key": "x", "mounts.conf": lines}, world.root)
    options = f"--root {folder}/data --runroot {folder}/run --runtime runc --cgroup-manager cgroupfs --events-backend file --default-mounts-file {world.root}/mounts.conf"
    script = f'echo $$ >{world.root}/pid\nCONTAINERS_CONF={folder}/containers.conf exec /usr/bin/podman {options} "$@"'
    # Any Docker that this machine has is hidden from the command.
    hiding = "import sandgate.base.system\nsandgate.system.engine_sockets = lambda: []\n"
    world.write({"site/sitecustomize.py": hiding}, world.root)
    env = world.program("podman", script) | {"DOCKER_HOST": "", "PYTHONPATH": f"{world.root}/site"}
    assert world.sh("ls /run/secrets; cat /run/chosen/key", env=env).stdout == "x"
    mounts = world.sg("inspect", "--json", env=env).json["mounts"]
    assert [mount["target"] for mount in mounts if mount["type"] == "engine"] == ["/run/chosen"]
    assert world.workspace().engine.on_demand
    world.sg("stop", env=env)
    os.kill(int((world.root / "pid").read_text()), signal.SIGTERM)


def test_gvisor(private_engine, make_world, model):
    world = make_world(private_engine("docker"))
    world.configure(runtime="runsc")
    round_trip(world, model)
    assert "gVisor" in world.sh("dmesg").stdout


@pytest.mark.full
def test_verify_under_gvisor(private_engine, make_world):
    world = make_world(private_engine("docker"))
    world.configure(runtime="runsc")
    assert failures(world) == {}


def test_the_last_command_learns_why_the_container_died(private_engine, make_world):
    """Under gVisor, the memory limit ends the whole container."""
    world = make_world(private_engine("docker"))
    world.configure(runtime="runsc", limits={"memory": "256m"})
    assert "ran out of memory" in world.sh("python3 -c 'b\"x\" * (400 << 20)'", code=125).stderr


@pytest.fixture(scope="session")
def installed():
    """Installed from a wheel, outside the checkout, where every user can run it."""
    with once("wheel"):
        return install_for_everyone()


def hand_over(world, installed, uid, gid, groups=()):
    world.env["PATH"] = f"{installed}/bin:/usr/local/bin:/usr/bin:/bin"
    subprocess.run(["chown", "-R", f"{uid}:{gid}", world.root], check=True)
    world.account = {"user": uid, "group": gid, "extra_groups": list(groups)}


@pytest.mark.full
def test_rootless_docker(private_engine, make_world, model, installed):
    world = make_world(private_engine("rootless"))
    user = pwd.getpwnam("sandgate-test")
    hand_over(world, installed, user.pw_uid, user.pw_gid)
    assert "cannot enforce the limits on memory" in round_trip(
        world, model, f"touch made; {COMMIT}"
    )
    assert (world.clone / "made").stat().st_uid == user.pw_uid
    assert failures(world) == dict.fromkeys(
        ("memory-limit", "cpu-limit", "pids-limit"), "not enforced"
    )
    checks = {check["id"]: check["status"] for check in world.sg("doctor", "--json").json["checks"]}
    assert (checks["rootless"], checks["cgroups"]) == ("pass", "warn")


@pytest.mark.parametrize(
    ("uid", "gid"),
    in_ci([(501, 20), (1000, 1000), (1_900_000_123, 1_900_000_123)], (501, 20)),
)
def test_an_ordinary_user(as_root, world, model, installed, uid, gid):
    hand_over(world, installed, uid, gid)
    assert "no permission" in world.sh("true", code=125).stderr
    world.account["extra_groups"] = [os.stat(world.engine.endpoint.socket).st_gid]
    round_trip(world, model, f"mkdir -p ~/.local/share/x d/e; touch d/e/f; chmod 0 d/e; {COMMIT}")
    assert world.sh("whoami; id -u; id -G").stdout.split() == ["agent", str(uid), str(gid)]
    world.sh("sudo touch /usr/lib/mine; sudo sed -i 1d /etc/bash.bashrc; ! sudo touch /own/x")
    world.sh("test -e /usr/lib/mine")
    world.sg("allow", "example.com")
    world.sg("up")
    os.kill(world.supervisor(), signal.SIGKILL)
    eventually(lambda: not world.labelled())
    clone = world.clone
    world.sg("rm", "--discard-work")
    assert not clone.exists()


def test_volumes_that_another_user_filled_are_handed_over(as_root, world):
    world.sh("echo kept >~/note; echo kept >loose")
    world.sg("stop")
    for volume in world.labelled("volumes"):
        subprocess.run(["chown", "-R", "1234:1234", volume["Mountpoint"]], check=True)
    assert (
        world.sh("echo more | tee -a ~/note loose >/dev/null; cat ~/note loose").stdout
        == "kept\nmore\n" * 2
    )


def test_the_engine_is_the_one_that_docker_would_use(world):
    url = world.env["DOCKER_HOST"]
    no_host = {"DOCKER_HOST": ""}
    world.run("docker", "context", "create", "mine", "--docker", f"host={url}", env=no_host)
    world.run("docker", "context", "use", "mine", env=no_host)
    assert "from context mine" in world.sg("doctor", env=no_host).stdout
    assert (
        "context 'typo' does not exist"
        in world.sh("true", env=no_host | {"DOCKER_CONTEXT": "typo"}, code=125).stderr
    )
    stopped = world.root / "stopped.sock"
    assert (
        "no container engine"
        in world.sh("true", env={"DOCKER_HOST": f"unix://{stopped}"}, code=125).stderr
    )
    socket.socket(socket.AF_UNIX).bind(str(stopped))
    assert (
        "is stopped" in world.sh("true", env={"DOCKER_HOST": f"unix://{stopped}"}, code=125).stderr
    )
    assert world.sg("ls", "--json").json == []


def test_a_case_insensitive_disk(as_root, world, closing, model):
    world.commit({"Makefile": "upper\n", "makefile": "lower\n"})
    world.configure(work_dir=str(closing(ExFat(world.root)).path))
    round_trip(
        world, model, f"echo A >Case; echo a >case; echo more >>makefile; git add .; {COMMIT}"
    )
    assert [
        (world.repo / name).read_text() for name in ("Case", "case", "Makefile", "makefile")
    ] == ["A\n", "a\n", "upper\n", "lower\nmore\n"]
    assert "cannot tell its name" in world.sg("status").stderr
    world.sg("up")
    world.write({"README": "ide\n"}, world.clone)
    world.ide("commit", "-qam", "in the ide")
    world.commit({"Case": "user\n"})
    world.pull()
    assert world.agent("cat README Case case; git status --short") == "ide\nuser\na"
    world.push()
    assert world.git("show", "HEAD:case", "HEAD:Makefile") == "a\nupper"
    assert world.status()["dirty"] == []
    world.sg("rm")


@pytest.fixture
def remote(request, private_engine, make_world, closing):
    """An engine behind ssh. An `isolated` one cannot see this world's files, like a real one."""
    url = private_engine(getattr(request, "param", "docker"))
    world = make_world(url)
    server = closing(Sshd(world.root, DOCKER_HOST=url))
    options = f"-F/dev/null -i{server.key} -oUserKnownHostsFile={world.root}/known -oStrictHostKeyChecking=accept-new"
    world.write({"bin/ssh": f'#!/bin/sh\nexec /usr/bin/ssh {options} "$@"\n'}, world.root)
    (world.root / "bin/ssh").chmod(0o755)
    world.direct, world.sshd = url, server
    world.env |= {
        "DOCKER_HOST": f"ssh://root@127.0.0.1:{server.port}",
        "PATH": f"{world.root}/bin:{world.env['PATH']}",
    }
    yield world
    world.sg("stop", "--all")
    world.env["DOCKER_HOST"] = url


@pytest.mark.parametrize("remote", in_ci(["docker", "isolated"], "docker"), indirect=True)
def test_a_remote_engine(remote, model, web, engine):
    site = web("127.0.0.1")
    remote.configure(network={"forward": [site.port]})
    remote.rebuild_image()
    round_trip(remote, model, f"curl -s localhost:{site.port} >got; git add got; {COMMIT}")
    assert (remote.repo / "got").read_text() == "hello "
    remote.configure(image={})
    remote.sh("true", "-w", "local", env={"DOCKER_HOST": engine})
    listed = remote.sg("ls", "--json", env={"DOCKER_HOST": engine}).json
    assert {ws["name"]: ws["engine"][:4] for ws in listed} == {"default": "ssh:", "local": "unix"}
    remote.sg("rm", "-w", "local")
    remote.configure(mounts=[{"source": "/usr/share", "target": "/data"}])
    assert "remote engine" in remote.sh("true", code=2).stderr


@pytest.mark.full
@pytest.mark.parametrize("remote", ["isolated"], indirect=True)
def test_verify_on_a_remote_engine(remote, web):
    remote.configure(network={"forward": [web("127.0.0.1").port]})
    assert failures(remote) == {}


def test_a_dropped_connection_loses_nothing(remote):
    remote.sg("up")
    with remote.workspace().lock():  # No sync can happen before the cut.
        work = remote.spawn(
            "sandgate", "exec", "--", "sh", "-c", f"{COMMIT}; echo x >loose; echo in; sleep 600"
        )
        assert work.stdout.readline() == "in\n"
        for process in remote.sshd.sessions():
            process.kill()
    assert work.wait(60) == 125 and "dropped" in work.stderr.read()
    assert "before its last sync" in remote.sg("status").stderr
    assert "From the agent" in remote.sg("rm", code=1).stderr
    remote.push("--commit-all")
    assert remote.subjects()[1] == "From the agent" and (remote.repo / "loose").exists()


@pytest.mark.full
def test_an_engine_need_not_see_the_work_directory(private_engine, make_world):
    assert make_world(private_engine("isolated")).sh("cat README").stdout == "one\n"


def test_an_engine_behind_tls(world, closing):
    require(shutil.which("socat"), "socat")
    cert, key = certificate(world.root)
    shutil.copy(cert, world.root / "ca.pem")
    port = free_port()
    listen = f"openssl-listen:{port},bind=127.0.0.1,fork,cert={cert},key={key},cafile={cert}"
    world.spawn("socat", listen, f"unix-connect:{world.engine.endpoint.socket}")
    eventually(lambda: listening(port))
    env = {
        "DOCKER_HOST": f"tcp://127.0.0.1:{port}",
        "DOCKER_TLS_VERIFY": "1",
        "DOCKER_CERT_PATH": str(world.root),
    }
    world.sh(COMMIT, env=env)
    assert world.status()["ahead"] == 1
    assert "container engine" in world.sg("net", "forward", port, code=2).stderr
    world.sg("stop")
