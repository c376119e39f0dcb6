"""Manifests and failures, against a real API server and scheduler. A test writes what a node would."""

import json
import os
import signal

import pytest
import yaml
from msgspec import structs
from support.machine import ROOT
from support.shared import BUILD_ENV
from support.world import eventually

from sandgate.backends.kubernetes.diagnosis import RIGHTS

RUNNING = {"phase": "Running", "podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}


def pod_with(world, state):
    return eventually(lambda: world.namespace.every("pods", f"sandgate.network={state}"), 180, 0.3)[
        0
    ]


def report(world, pod, state=None, **status):
    main = pod["spec"]["containers"][0]
    entry = {
        "name": main["name"],
        "image": main["image"],
        "imageID": "",
        "ready": False,
        "restartCount": 0,
    }
    status |= {"containerStatuses": [entry | {"state": state}]} if state else {}
    patch = ("--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))
    world.namespace.kubectl("patch", "pod", pod["metadata"]["name"], *patch)


def up_to_the_sandboxs_pod(world):
    command = world.spawn("sandgate", "exec", "--", "true")
    report(world, pod_with(world, "listener"), {"running": {}}, **RUNNING)
    return command, pod_with(world, "proving")


def failure_of(world, command):
    said = command.communicate()[1]
    assert command.returncode == 125, said
    assert world.namespace.every("pods") == []
    return said


@pytest.mark.parametrize(
    ("level", "first"),
    [
        ("privileged", ["prepare", "delete-devices", "service-db"]),
        ("baseline", ["prepare", "service-db"]),
        ("restricted", ["prepare", "service-db"]),
    ],
)
def test_each_level_admits_a_pod_and_an_eviction_is_explained(on_cluster, level, first):
    world = on_cluster(level, pull_secret="login")
    world.namespace.create("node.k8s.io/v1", "RuntimeClass", world.namespace.name, handler="kata")
    world.configure(
        limits={"memory": "2g", "cpus": 1.5},
        runtime=world.namespace.name,
        services={"db": {"image": "postgres:17", "env": {"ODD": "$(HOME)"}}},
        env={"TOLD": "codeword-zebra"},
    )
    command, pod = up_to_the_sandboxs_pod(world)
    spec, (main,) = pod["spec"], pod["spec"]["containers"]
    assert [each["name"] for each in spec["initContainers"]] == first
    assert main["resources"]["limits"] == {"memory": "2147483648", "cpu": "1500m"}
    assert main["securityContext"]["runAsNonRoot"] and not main.get("stdin")
    assert (spec["runtimeClassName"], spec["imagePullSecrets"]) == (
        world.namespace.name,
        [{"name": "login"}],
    )
    assert {key for each in spec["volumes"] for key in each} == {
        "name",
        "emptyDir",
        "persistentVolumeClaim",
    }
    assert "codeword-zebra" not in json.dumps(pod) and "$$(HOME)" in json.dumps(pod)
    assert pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    (claim,) = world.namespace.every("persistentvolumeclaims")
    assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [
        claim["metadata"]["uid"]
    ]
    report(world, pod, phase="Failed", reason="Evicted", message="The node was low on memory.")
    assert "evicted its pod: The node was low on memory" in failure_of(world, command)
    assert len(world.namespace.every("persistentvolumeclaims")) == 1


def test_a_pod_that_stays_pending_or_cannot_pull(on_cluster):
    world = on_cluster(timeout="3s")
    assert "waiting for a node: no nodes available" in world.sh("true", code=125).stderr
    world.configure(engine=world.namespace.settings())
    command = world.spawn("sandgate", "exec", "--", "true")
    report(
        world,
        pod_with(world, "listener"),
        {"waiting": {"reason": "ImagePullBackOff", "message": "denied"}},
    )
    assert "pull_secret" in failure_of(world, command)


def test_a_quota_and_a_missing_right_are_named(on_cluster):
    world = on_cluster()
    world.namespace.kubectl("create", "quota", "small", "--hard=pods=0")
    eventually(lambda: world.namespace.every("quota")[0]["status"].get("used"), 60, 0.3)
    assert "exceeded quota" in world.sh("true", code=125).stderr
    world.configure(engine=world.namespace.settings(context="nobody"))
    assert "kubernetes-role.yaml" in world.sh("true", "-w", "other", code=125).stderr
    checks = {
        check["id"]: check
        for check in world.sg("doctor", "-w", "other", "--json", code=1).json["checks"]
    }
    assert checks["rights"]["status"] == "fail"


@pytest.mark.parametrize("victim", ["supervisor", "command"])
def test_a_start_that_is_killed_leaves_no_pod(on_cluster, victim):
    world = on_cluster()
    command, _ = up_to_the_sandboxs_pod(world)
    supervisor = int(world.workspace().paths.supervisor_lock.read_text())
    os.kill(supervisor if victim == "supervisor" else command.pid, signal.SIGKILL)
    eventually(lambda: not world.namespace.every("pods"), 60, 0.3)


def test_gc_and_rm_take_only_this_users_objects(on_cluster, cluster):
    mine, theirs = on_cluster(timeout="1s"), on_cluster()
    namespace = mine.namespace
    theirs.configure(engine=namespace.settings(timeout="1s"))
    for world, name in ((mine, "default"), (mine, "lost_one"), (theirs, "default")):
        world.sh("true", "-w", name, code=125)
    lost = mine.workspace("lost_one")
    lost.paths.record.unlink()
    copy = {"labels": {"sandgate": mine.home.owner, "sandgate.workspace": "gone"}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.create("v1", "PersistentVolumeClaim", "a-backup", metadata=copy, spec=claim)
    no_builder = {"DOCKER_HOST": "unix:///nowhere"}  # Other tests' images are on the real one.
    mine.workspace().save(engine=structs.replace(lost.engine, builder=None))
    removed = mine.sg("gc", "--json", env=no_builder).json["removed"]
    assert [each["name"] for each in removed] == [f"sandgate-{mine.home.owner}-{lost.slug}"]
    mine.sg("rm")
    left = [
        each["metadata"]["labels"]["sandgate"] for each in namespace.every("persistentvolumeclaims")
    ]
    assert sorted(left) == sorted([mine.home.owner, theirs.home.owner])


def test_what_cannot_work_is_refused_by_name(on_cluster):
    world = on_cluster("restricted")
    usual = dict(world.settings)
    for name, setting in (
        ("mounts", {"mounts": [{"source": "/usr/share", "target": "/data"}]}),
        ("containers.enabled", {"containers": {"enabled": True}}),
        (
            "services.db.platform",
            {"services": {"db": {"image": "postgres", "platform": "linux/amd64"}}},
        ),
    ):
        world.settings = dict(usual)
        world.configure(**setting)
        assert f"`{name}` cannot work on Kubernetes" in world.sh("true", code=2).stderr
    world.settings = dict(usual)
    world.configure()
    assert "cannot work on a cluster" in world.sg("logout", "claude", "--purge", code=2).stderr
    assert world.sg("ls", "--json").json == []

    def network():
        checks = world.sg("doctor", "--json", code=None).json["checks"]
        return next(check for check in checks if check["id"] == "network")

    assert network()["status"] == "warn"
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}
    world.namespace.create("networking.k8s.io/v1", "NetworkPolicy", "all-out", spec=spec)
    assert "'all-out' lets traffic pass" in network()["detail"]


def test_a_cluster_that_cannot_be_reached(on_cluster):
    world = on_cluster(context="absent")
    assert "cannot reach the cluster 'absent'" in world.sh("true", code=125).stderr
    world.configure(engine={"kubernetes": {"namespace": "x"}})
    assert "needs a way for the image" in world.sh("true", code=2).stderr


@pytest.mark.full
def test_the_pushed_image_has_the_agent_in_it(on_cluster, cluster):
    world = on_cluster()
    pushed = world.sg("build", "pi", "--json", env=BUILD_ENV).json
    assert pushed["tag"].startswith(f"{cluster.repository}@sha256:")
    try:
        version = world.run(
            "docker", "run", "--rm", "--network=none", pushed["tag"], "pi", "--version"
        )
    finally:
        world.run("docker", "rmi", pushed["tag"], code=None)
    assert version.stdout.strip() in pushed["versions"].values()


def test_the_role_grants_just_what_doctor_asks_for():
    rules = yaml.safe_load((ROOT / "docs/kubernetes-role.yaml").read_text())["rules"]
    assert {rule["resources"][0]: tuple(rule["verbs"]) for rule in rules} == RIGHTS
