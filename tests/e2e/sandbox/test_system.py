"""`sudo`, and the other things that an agent expects of a Linux machine."""

import os
import signal

import pytest
from support.shared import BUILD_ENV
from support.world import eventually

ADDON = {
    "package.json": '{"name": "a", "version": "1.0.0"}',
    "binding.gyp": '{"targets": [{"target_name": "a", "sources": ["a.c"]}]}',
    "a.c": "#include <node_api.h>\nNAPI_MODULE_INIT() { napi_value n; napi_create_int32(env, 42, &n); return n; }",
}
BUILD_ADDON = "npm install --offline >&2; node -p 'require(\"./build/Release/a\")'"


@pytest.fixture
def world(world):
    world.env |= BUILD_ENV
    world.configure(network={"presets": ["packages"]})
    return world


def test_a_package_stays_with_its_workspace_and_the_summary_offers_it_to_the_project(world):
    said = world.task("sudo apt-get install -qy hello >/dev/null; hello")
    assert "Hello, world!" in said.stdout and "image: {apt: [hello]}" in said.stderr
    world.configure(network={"presets": []})
    world.agent("hello; echo kept | sudo tee /etc/note; sudo rm /usr/bin/wget")
    world.sg("stop")
    assert world.agent("cat /etc/note; ! command -v wget") == "kept"
    os.kill(world.supervisor(), signal.SIGKILL)
    eventually(lambda: not world.labelled())
    world.sh("hello")
    world.sh("wget --version; test ! -e /etc/note; ! command -v hello", "-w", "other")
    world.sg("recreate")
    world.sh("! command -v hello")


@pytest.mark.full
@pytest.mark.guest
def test_sudo_works_on_an_engine_that_allows_a_billion_open_files(world):
    """The guest's Docker does, as systemd gives it no limit."""
    assert int(world.sh("ulimit -Hn").stdout) <= 1024**2
    assert world.sh("echo kept | sudo tee /etc/note").stderr == ""
    world.sg("stop")
    assert world.sh("cat /etc/note").stdout == "kept\n"


@pytest.mark.full
def test_packages_come_back_on_a_new_image(world):
    world.sh("apt-get install -qy hello; echo 1 | sudo tee /usr/local/bin/mine")
    world.configure(image={"apt": ["tree"]})
    assert "installed afresh" in world.sh("hello; tree; test -s /usr/local/bin/mine").stderr


@pytest.mark.full
def test_a_servers_package_can_be_started(world):
    script = "sudo apt-get install -qy redis-server >&2; sudo service redis-server start >&2"
    assert "PONG" in world.sh(f"{script}; sleep 1; redis-cli ping").stdout


def test_a_wrecked_system_locks_nobody_out_and_loses_no_work(world):
    world.agent("echo 1 | sudo tee /etc/earlier")
    world.sg("stop")
    world.agent(
        "echo a >a; git add a; git commit -qm 'agent a'; echo loose >loose;"
        " sudo rm -rf /usr/lib/*-linux-gnu /usr/bin /etc/passwd 2>/dev/null || true"
    )
    assert world.sg("shell", stdin="cat a").stdout == "a\n"
    world.push()
    assert world.subjects()[0] == "agent a"
    world.sg("stop")
    assert world.sh("cat loose /etc/earlier; git status >&2").stdout == "loose\n1\n"

    world.sh("sudo true; echo junk >~/.local/state/sandgate/system.tar")
    assert "set aside" in world.sh("git status").stderr


def test_the_disk_limit_counts_the_system(world):
    world.configure(limits={"disk": "20m"})
    said = world.sh("sudo sh -c 'head -c 30M /dev/urandom >/usr/lib/big'; sleep 30", code=None)
    assert said.returncode and "limits.disk" in said.stderr


def test_the_usual_programs_node_gyp_and_origin(world):
    world.configure(network={"presets": []})
    world.commit(ADDON)
    world.agent(
        "ping -c1 localhost; ss -ltn; lsof -v; wget -V; file README; sqlite3 -version; fd -V"
    )
    assert world.agent(BUILD_ADDON) == "42"
    head = world.head()
    world.agent_commit("mine")
    assert (
        world.agent("git fetch -q origin main; git rev-parse FETCH_HEAD origin/main").split()
        == [head] * 2
    )
    world.agent("git fetch origin; git pull --rebase origin main")
    assert "agent-push" in world.agent("git push origin main 2>&1", code=None)
    world.agent("cd /tmp; git init -q origin; git clone -q origin copy; git -C copy fetch origin")


@pytest.mark.full
def test_node_gyp_with_the_projects_own_node(world):
    world.commit(ADDON | {".nvmrc": "20"})
    world.configure(network={"presets": []})
    assert world.sh(f"{BUILD_ADDON}; node -v").stdout.startswith("42\nv20.")
