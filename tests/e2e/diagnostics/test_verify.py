"""`verify` passes on a sound sandbox, and each of its checks fails on one weakened in that way."""

import socket
from contextlib import ExitStack

import pytest
from msgspec import structs
from support.engine import Weakened
from support.machine import ROOT

from sandgate.base.errors import SandboxError
from sandgate.base.report import Reporter
from sandgate.config.addresses import Forward, Rule
from sandgate.config.load import load
from sandgate.gateway.credentials import keys
from sandgate.operations import scratch
from sandgate.operations.diagnostics.verify import isolation, loads, run
from sandgate.operations.diagnostics.verify.fixture import KEY_VARIABLE, prepared, probe
from sandgate.sandbox.start import planning, sandbox_spec
from sandgate.workspace import identity
from sandgate.workspace.sync import safe_clone


@pytest.fixture
def weaken(monkeypatch):
    """Has every plan changed by a function, on its way to the supervisor."""
    make_plan = planning.make_plan

    def install(change):
        def weakened(*args, **options):
            plan = make_plan(*args, **options)
            return change(structs.replace(plan, backend=Weakened(plan)))

        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
        monkeypatch.setattr(planning, "make_plan", weakened)

    return install


def host(**changes):
    return lambda plan, fixture: plan.backend.request["HostConfig"].update(changes)


def bind(source, target, *, writable=False):
    def weaken(plan, fixture):
        mount = {
            "Type": "bind",
            "Source": str(source(plan, fixture)),
            "Target": target(plan),
            "ReadOnly": not writable,
        }
        plan.backend.request["HostConfig"]["Mounts"].append(mount)

    return weaken


def network(**changes):
    def weaken(plan, fixture):
        settings = plan.loaded.settings
        changed = settings.network._replace(
            **{k: v(settings.network, fixture.ports) for k, v in changes.items()}
        )
        return structs.replace(
            plan, loaded=plan.loaded._replace(settings=settings._replace(network=changed))
        )

    return weaken


def a_socket(plan, fixture):
    path = fixture.original.path.parent / "s"
    socket.socket(socket.AF_UNIX).bind(str(path))
    return path


def pass_variable(plan, fixture):
    plan.image.variables[KEY_VARIABLE] = fixture.key


def lose_the_log(plan, fixture):
    plan.ws.paths.network_log.symlink_to("/dev/null")


def host_network(plan, fixture):
    plan.backend.request["HostConfig"]["NetworkMode"] = "host"
    return network(forward=lambda *_: ())(plan, fixture)  # Its port is the listener's own there.


DIRECT = {"direct-tcp", "direct-udp", "dns", "host-database"}
WEAKENINGS = {
    "outside-files": bind(lambda p, b: b.outside[-1].parent, lambda p: "/mnt/any"),
    "ignored-files": bind(lambda p, b: b.original.path / "ignored.txt", lambda p: "/mnt/file"),
    "host-variables": pass_variable,
    "engine-socket": bind(a_socket, lambda p: "/run/docker.sock"),
    "docker-group": host(GroupAdd=["998"]),
    "host-processes": host(PidMode="host"),
    "devices": host(
        Devices=[
            {"PathOnHost": "/dev/zero", "PathInContainer": "/dev/sda", "CgroupPermissions": "r"}
        ]
    ),
    "capabilities": host(CapAdd=["NET_BIND_SERVICE"]),
    "read-only-root": host(ReadonlyRootfs=False),
    "git-settings": bind(
        lambda p, b: p.ws.clone / ".git/config",
        lambda p: "/mnt/file",
        writable=True,
    ),
    "allowed-host": network(allow=lambda n, ports: ()),
    "denied-host": network(allow=lambda n, ports: (*n.allow, Rule("127.0.0.1", ports["denied"]))),
    "denial-logged": lose_the_log,
    "direct-tcp": host_network,
    "dns": host(ExtraHosts=["canary.sandgate.invalid.:127.0.0.1"]),
    "host-database": network(
        forward=lambda n, p: (*n.forward, Forward(p["database"], "localhost", p["database"]))
    ),
}
# A start fills the workspace's volume, so these reach into it only afterwards.
ONCE_STARTED = {
    "ignored-files": "cp /mnt/file ignored.txt",
    "git-settings": "ln -sf /mnt/file .git/config",
}


@pytest.mark.parametrize("name", WEAKENINGS)
def test_an_isolation_check_fails(world, in_process, weaken, name):
    in_process(world)
    with ExitStack() as stack:
        fixture = stack.enter_context(prepared(world.home, world.home.default_work_dir))
        loaded = run._with_fixture(load(world.home, None), fixture)
        ws = stack.enter_context(
            scratch.workspace(
                world.home, None, fixture.original, fixture.original.git.resolve("HEAD"), loaded
            )
        )
        weaken(lambda plan: WEAKENINGS[name](plan, fixture) or plan)
        trial = run._Trial(ws, loaded, fixture)
        with trial.enter() as session:
            session.control.run(["sh", "-c", ONCE_STARTED.get(name, ":")])
            checks = [
                *isolation.files(session, fixture, has_engine=False),
                *isolation.network(session, fixture, by_policy=False),
            ]
    failed = {
        check.id for check in checks if check.status == "fail" and "control" not in check.detail
    }
    assert failed == {"direct-tcp": DIRECT, "denied-host": {name, "denial-logged"}}.get(
        name, {name}
    )
    assert {check.id for check in checks} <= {*WEAKENINGS, *DIRECT}


def without_limits_or_confinement(plan):
    for key in ("Memory", "MemorySwap", "CpuQuota", "PidsLimit"):
        del plan.backend.request["HostConfig"][key]
    plan.backend.request["Entrypoint"] = ["/usr/bin/env", "-i", "UNPROVED=", *sandbox_spec.RELAY]
    plan.backend.request["HostConfig"]["SecurityOpt"].append("seccomp=unconfined")
    settings, rules = plan.loaded.settings, plan.loaded.settings.network
    rules = rules._replace(allow=(*rules.allow, *rules.read_only), read_only=())
    settings = settings._replace(limits=type(settings.limits)(), network=rules)
    registries = [Rule.parse(url.removeprefix("http://")) for url in plan.loaded.trial_registries]
    settings = settings._replace(
        network=rules._replace(allow=(*rules.allow, *registries)),
        secrets={
            name: key._replace(api="full") if key.meter else key
            for name, key in settings.secrets.items()
        },
    )
    return structs.replace(plan, loaded=plan.loaded._replace(settings=settings))


def test_the_other_checks_fail(world, in_process, weaken, monkeypatch):
    """These weakenings are independent of each other, so one run serves them all."""
    in_process(world)
    world.configure(network={"forward": [5432]})
    monkeypatch.setattr(keys, "revoke", lambda *_: None)
    monkeypatch.setattr(lifecycle, "remove_volumes", lambda _: None)
    monkeypatch.setattr(run.landing, "land", lambda *_: None)
    monkeypatch.setattr(safe_clone, "_unsafe", lambda *_: {})
    monkeypatch.setattr(identity, "of", lambda _: identity.Identity("one-for-all"))
    weaken(without_limits_or_confinement)
    loaded = load(world.home, None)
    checks, _ = run.run_checks(world.home, None, loaded, Reporter())
    failed = {check.id for check in checks if check.status == "fail"}
    assert failed == {check.id for check in checks} - {*WEAKENINGS, *DIRECT}
    assert all(check.remedy for check in checks if check.id in failed)


@pytest.mark.slow
def test_a_limit_that_works_but_is_not_set_on_the_real_sandbox_fails(world, in_process, weaken):
    def without_the_usual_limits(plan):
        if plan.spec.limits.cpus != loads.SMALL.cpus and plan.spec.limits.pids != loads.PIDS:
            for key in ("Memory", "MemorySwap", "CpuQuota", "PidsLimit"):
                plan.backend.request["HostConfig"].pop(key, None)
        return plan

    in_process(world)
    weaken(without_the_usual_limits)
    checks, _ = run.run_checks(world.home, None, load(world.home, None), Reporter())
    assert {check.id: check.detail for check in checks if check.status != "pass"} == dict.fromkeys(
        ("memory-limit", "cpu-limit", "pids-limit"), "not set on the sandbox"
    )


@pytest.mark.slow
def test_a_probe_that_merely_fails_proves_no_limit(world, in_process, monkeypatch):
    def failing(session, name, *arguments):
        if name in ("fork", "allocate") and arguments[0] > 100:
            raise SandboxError("the probe was interrupted")
        return probe(session, name, *arguments)

    in_process(world)
    monkeypatch.setattr(loads, "probe", failing)
    checks, _ = run.run_checks(world.home, None, load(world.home, None), Reporter())
    assert {check.id for check in checks if check.status != "pass"} == {
        "memory-limit",
        "pids-limit",
    }


@pytest.mark.guest
def test_a_sound_sandbox_passes_and_nothing_of_the_users_is_touched(world):
    world.agent_commit("a")
    world.sg("allow", "example.com", "--reason", "docs")
    world.configure(
        secrets={"openai": {"from_command": f"touch {world.root}/used"}},
        env={"PASSWORD": "hunter2"},
    )
    world.sg("stop")
    (world.root / "used").unlink(missing_ok=True)
    volumes, file = world.labelled("volumes"), world.root / "report.json"
    done = world.sg("verify", "--json", "--report", file)
    assert {check["status"] for check in done.json["checks"]} == {"pass"}
    assert done.json["exceptions"][0]["why"] == "docs" and done.json["cannot_prove"]
    assert file.read_text() == done.stdout and "hunter2" not in done.stdout
    assert len(world.labelled("volumes")) == len(volumes) and not (world.root / "used").exists()
    assert world.status()["ahead"] == 1
