"""Sandboxes on a real kubelet."""

import json
import os
import signal

import psutil
import pytest
from support import slim_image
from support.racing import CHECK, FIX, PROJECT, WRONG, enter
from support.servers import Model
from support.world import committing, eventually

pytestmark = pytest.mark.node
LEVELS = ["privileged", "restricted"]


def sandbox_pod(world):
    (pod,) = world.namespace.every("pods", "sandgate.network=closed")
    return pod


@pytest.mark.parametrize("level", LEVELS)
def test_a_commit_comes_back_with_a_key_and_a_port(on_node, node, web, level):
    world, upstream, site = on_node(level), web(), web()
    world.env["MADE_UP_KEY"] = Model.KEY
    world.configure(
        secrets={"corp": {"from_env": "MADE_UP_KEY", "upstream": upstream.url}},
        network={"forward": [f"8123:{site.rule}"]},
        env={"TOLD": "codeword-zebra"},
    )
    world.sg("up")
    script = f"curl -fs $CORP_BASE_URL/x; curl -fs localhost:8123; echo $TOLD; {committing('a')}"
    assert world.sh(script).stdout == "hello hello codeword-zebra\n"
    assert upstream.seen[0][2]["Authorization"] == f"Bearer {Model.KEY}"
    world.push()
    assert world.subjects()[0] == "agent a"

    assert ("eth0" in world.agent("cat /proc/net/dev")) == (level == "restricted")
    assert "KUBERNETES" not in world.agent("env; test ! -e /var/run/secrets")
    pod = sandbox_pod(world)
    assert "codeword-zebra" not in json.dumps(pod) and Model.KEY not in json.dumps(pod)
    logged = node.run(f"sudo sh -c 'cat /var/log/pods/{world.namespace.name}_*/*/*.log'")

    os.kill(world.supervisor(), signal.SIGKILL)
    eventually(lambda: not world.namespace.every("pods"), pause=2)
    assert logged == ""


def test_a_policy_that_nothing_enforces_refuses_the_start(on_node):
    world = on_node("restricted", is_enforced=False)
    world.configure(setup="echo it ran")
    said = world.sh("echo it ran", code=125).text
    assert "does not enforce them" in said and "Calico" in said and "it ran" not in said
    assert world.namespace.every("pods") == []


def test_a_policy_that_opens_a_running_pod_ends_it(on_node):
    world = on_node("restricted")
    command = world.spawn("sandgate", "exec", "--", "sh", "-c", "echo in; sleep 900")
    assert command.stdout.readline() == "in\n"
    dns = {
        "podSelector": {},
        "policyTypes": ["Egress"],
        "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}],
    }
    world.namespace.create("networking.k8s.io/v1", "NetworkPolicy", "dns", spec=dns)
    assert "'dns' lets traffic pass" in command.communicate()[1] and command.returncode == 125


def test_eviction_and_a_dropped_connection_lose_no_commit(on_node):
    world = on_node()

    def interrupted(name, how):
        command = world.spawn(
            "sandgate", "exec", "--", "sh", "-c", f"{committing(name)}; echo in; sleep 900"
        )
        assert command.stdout.readline() == "in\n"
        how()
        return command.communicate()[1]

    def evict():
        name = sandbox_pod(world)["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{world.namespace.name}/pods/{name}/eviction"
        world.namespace.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))

    def drop():
        children = psutil.Process(world.supervisor()).children()
        next(child for child in children if "exec" in child.cmdline()).kill()

    assert "the cluster evicted its pod" in interrupted("a", evict)
    assert "dropped" in interrupted("b", drop)
    world.push()
    assert world.subjects()[:2] == ["agent b", "agent a"]


def test_an_image_that_the_node_cannot_pull(on_node, cluster):
    world = on_node(image=f"{cluster.repository}:absent")
    assert "the node cannot pull" in world.sh("true", code=125).stderr


def test_a_service_is_a_sidecar_of_a_ready_made_image(on_node, cluster):
    world = on_node()
    world.configure(agents={"shell": {"command": "bash -ec"}})
    pushed = world.sg("build", "shell", "--json").json["tag"]
    world.write({"seed": "SET n 41\n"})
    redis = {"image": slim_image.push_redis(world, cluster), "seed": str(world.repo / "seed")}
    world.configure(engine=world.namespace.settings(image=pushed), services={"cache": redis})
    no_engine = {"DOCKER_HOST": "unix:///nowhere"}
    assert (
        world.task("redis-cli -u ${REDIS_URL/127.0.0.1/cache} incr n", env=no_engine).stdout
        == "42\n"
    )
    assert "lacks codex" in world.sg("up", "codex", code=1).stderr


def test_a_race(on_node):
    world = on_node()
    world.commit(PROJECT)
    agents = enter(world, wrong=WRONG, right=FIX)
    result = world.sg("race", "--agents", agents, "-p", "fix it", "--check", CHECK, "--json").json
    assert [(e["agent"], e["passed"], e["problem"]) for e in result["entries"]] == [
        ("right", True, None),
        ("wrong", False, None),
    ]
    assert len(world.namespace.every("persistentvolumeclaims")) == 2


@pytest.mark.parametrize("level", LEVELS)
def test_verify_passes_but_for_the_limit_on_processes(on_node, level):
    checks = on_node(level).sg("verify", "--json", code=None).json["checks"]
    others = [(check["id"], check["status"]) for check in checks if check["status"] != "pass"]
    assert others == [("pids-limit", "warn")], [c for c in checks if c["status"] != "pass"]
