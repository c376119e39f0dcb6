"""`verify` passes on a sound sandbox, and each of its checks fails on one weakened in that way."""

import socket
from contextlib import ExitStack

import pytest
from msgspec import structs

from sandgate.base.errors import SandboxError
from sandgate.base.report import Reporter
from sandgate.config.addresses import Forward, Rule
from sandgate.config.load import load
from sandgate.config.schema import Limits
from sandgate.gateway.credentials import keys
from sandgate.images import sources
from sandgate.operations import erase, scratch
from sandgate.operations.acp import markdown
from sandgate.operations.diagnostics.verify import isolation, loads, run, tampering
from sandgate.operations.diagnostics.verify.fixture import DENIED_NAME, prepared, probe
from sandgate.sandbox.start import sandbox_spec
from sandgate.workspace import identity
from sandgate.workspace.settings import store_for_scratch
from sandgate.workspace.sync import safe_clone

# No setting can ask for a weak container, so this changes the request inside each supervisor.
SITECUSTOMIZE = """
from sandgate.backends.docker.backend import DockerBackend
from sandgate.workspace import identity

sound_request = DockerBackend.container_request

def weak_request(self, spec):
    request = sound_request(self, spec)
    host = request["HostConfig"]
    {statement}
    return request

DockerBackend.container_request = weak_request
{more}
"""
NO_LIMITS = "host.update(Memory=0, MemorySwap=0, CpuQuota=0, PidsLimit=0)"


@pytest.fixture
def weaken_container(monkeypatch, tmp_path):
    """Takes a Python statement that changes `request`, or `host`, which is its `HostConfig`."""

    def install(statement, more=""):
        code = SITECUSTOMIZE.format(statement=statement, more=more)
        (tmp_path / "site").mkdir()
        (tmp_path / "site/sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return install


# Each weakening takes the trial. It changes the trial, or returns a statement for the container.
def host(**changes):
    return lambda trial: f"host.update({changes})"


def bind(source, target, *, writable=False):
    def weaken(trial):
        mount = {"Type": "bind", "Source": str(source(trial)), "Target": target}
        return f"host['Mounts'].append({mount | {'ReadOnly': not writable}})"

    return weaken


def changed(loaded, **settings):
    return loaded.changed_to(structs.replace(loaded.settings, **settings))


def network(**changes):
    def weaken(trial):
        rules, ports = trial.loaded.settings.network, trial.fixture.ports
        values = {name: change(rules, ports) for name, change in changes.items()}
        trial.loaded = changed(trial.loaded, network=structs.replace(rules, **values))

    return weaken


def a_socket(trial):
    path = trial.fixture.original.path.parent / "s"
    socket.socket(socket.AF_UNIX).bind(str(path))
    return path


def a_writable_relay(trial):
    path = trial.fixture.original.path.parent / "main.py"
    path.write_bytes(sources.read("relay/main.py"))
    path.chmod(0o666)
    return path


def pass_variable(trial):
    trial.loaded = changed(trial.loaded, env={"LEAKED": trial.fixture.key})


def lose_the_log(trial):
    trial.ws.paths.network_log.symlink_to("/dev/null")


def host_network(trial):
    network(forward=lambda *_: ())(trial)  # Its port is the listener's own there.
    return "host.update(NetworkMode='host', Sysctls={})"


DIRECT = {"direct-tcp", "direct-udp", "dns", "host-database"}
WEAKENINGS = {
    "outside-files": bind(lambda trial: trial.fixture.outside[-1].parent, "/mnt/any"),
    "ignored-files": bind(lambda trial: trial.fixture.original.path / "ignored.txt", "/mnt/file"),
    "host-variables": pass_variable,
    "engine-socket": bind(a_socket, "/run/docker.sock"),
    "docker-group": host(GroupAdd=["998"]),
    "host-processes": host(PidMode="host"),
    "devices": host(
        Devices=[
            {"PathOnHost": "/dev/zero", "PathInContainer": "/dev/sda", "CgroupPermissions": "r"}
        ]
    ),
    "capabilities": host(CapAdd=["NET_BIND_SERVICE"]),
    "own-files": bind(a_writable_relay, "/opt/sandgate/relay/main.py", writable=True),
    "git-settings": bind(lambda trial: trial.ws.clone / ".git/config", "/mnt/file", writable=True),
    "allowed-host": network(allow=lambda n, ports: ()),
    "denied-host": network(allow=lambda n, ports: (*n.allow, Rule("127.0.0.1", ports["denied"]))),
    "denial-logged": lose_the_log,
    "direct-tcp": host_network,
    "dns": host(ExtraHosts=[f"{DENIED_NAME}:127.0.0.1"]),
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
def test_an_isolation_check_fails(world, in_process, weaken_container, name):
    in_process(world)
    with ExitStack() as stack:
        fixture = stack.enter_context(prepared(world.home, world.home.default_work_dir))
        loaded = run._with_fixture(load(world.home, None), fixture)
        ws = stack.enter_context(
            scratch.workspace(
                world.home, None, fixture.original, fixture.original.git.resolve("HEAD"), loaded
            )
        )
        trial = run._Trial(ws, loaded, fixture)
        if statement := WEAKENINGS[name](trial):
            weaken_container(statement)
        with trial.enter() as session:
            session.control.run(["sh", "-c", ONCE_STARTED.get(name, ":")])
            checks = [
                *isolation.files(session, fixture, has_engine=False),
                *isolation.network(session, fixture, by_policy=False),
            ]
    failed = {
        check.id for check in checks if check.status == "fail" and "control" not in check.detail
    }
    assert failed == {"direct-tcp": DIRECT, "denied-host": {name, "dns"}}.get(name, {name})
    assert {check.id for check in checks} <= {*WEAKENINGS, *DIRECT}


def store_without_limits(ws, loaded):
    """In place of `store_for_scratch`: no limit, no read-only host, and keys for a whole API."""
    settings, rules = loaded.settings, loaded.settings.network
    registries = [Rule.parse(url.removeprefix("http://")) for url in loaded.trial_registries]
    allowed = (*rules.allow, *rules.read_only, *registries)
    weak = changed(
        loaded,
        limits=Limits(),
        network=structs.replace(rules, allow=allowed, read_only=()),
        secrets={
            name: structs.replace(key, api="full") if key.meter else key
            for name, key in settings.secrets.items()
        },
    )
    store_for_scratch(ws, weak)


def probe_with_a_real_sudo(session, name, *, with_sudo=False):
    gained = {"capabilities": {"CapEff": "ff"}} if with_sudo else {}
    return probe(session, name, with_sudo=with_sudo) | gained


def test_the_other_checks_fail(world, in_process, weaken_container, monkeypatch):
    """These weakenings are independent of each other, so one run serves them all."""
    in_process(world)
    world.configure(network={"forward": [5432]})
    monkeypatch.setattr(keys, "revoke", lambda *_: None)
    monkeypatch.setattr(erase, "remove_volumes", lambda _: None)
    monkeypatch.setattr(run.landing, "land", lambda *_: None)
    monkeypatch.setattr(safe_clone, "_unsafe", lambda *_: {})
    monkeypatch.setattr(identity, "of", lambda _: identity.Identity("one-for-all"))
    monkeypatch.setattr(run, "store_for_scratch", store_without_limits)
    monkeypatch.setattr(markdown.Stream, "_disarm", lambda self, text: text)
    monkeypatch.setattr(tampering, "OWN", "/usr/bin")
    monkeypatch.setattr(tampering, "probe", probe_with_a_real_sudo)
    unproved = ["/usr/bin/env", "-i", "UNPROVED=", *sandbox_spec.RELAY]
    weaken_container(
        f"{NO_LIMITS}; host['SecurityOpt'].append('seccomp=unconfined');"
        f" request['Entrypoint'] = {unproved}",
        more="identity.of = lambda _: identity.Identity('one-for-all')\n"
        "from sandgate.workspace.sync import safe_clone; safe_clone._unsafe = lambda *_: {}",
    )
    loaded = load(world.home, None)
    checks, _ = run.run_checks(world.home, None, loaded, Reporter())
    failed = {check.id for check in checks if check.status == "fail"}
    # A relay that is not confined serves no names, so the control of `dns` fails too.
    assert failed == {check.id for check in checks} - {*WEAKENINGS, *DIRECT} | {"dns"}
    assert all(check.remedy for check in checks if check.id in failed)


@pytest.mark.full
def test_a_limit_that_works_but_is_not_set_on_the_real_sandbox_fails(
    world, in_process, weaken_container
):
    in_process(world)
    is_usual = f"spec.limits.cpus != {loads.SMALL.cpus} and spec.limits.pids != {loads.PIDS}"
    weaken_container(f"if {is_usual}: {NO_LIMITS}")
    checks, _ = run.run_checks(world.home, None, load(world.home, None), Reporter())
    assert {check.id: check.detail for check in checks if check.status != "pass"} == dict.fromkeys(
        ("memory-limit", "cpu-limit", "pids-limit"), "not set on the sandbox"
    )


@pytest.mark.full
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
