"""The checks that each limit is enforced, by running small, bounded loads against it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec import structs

from sandgate.backends import registry
from sandgate.backends.capabilities import Capabilities
from sandgate.base import logs, process
from sandgate.base.checks import Check, inconclusive, judge
from sandgate.base.errors import SandboxError
from sandgate.base.serialization import Json
from sandgate.config.schema import Limits
from sandgate.gateway.log import network_log
from sandgate.operations.diagnostics.verify.fixture import Fixture, probe
from sandgate.operations.diagnostics.verify.listener import ANSWER
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.protocol.runs import Ending
from sandgate.sandbox.supervisor.container import out_of_memory

_MB = 1024**2
SMALL = Limits(memory=256 * _MB, cpus=0.5, egress=64 * 1024)
MODEST = Limits(memory=512 * _MB)  # A small cluster node has no room for the default limit.
PIDS = 200
_FORK_COUNTS = (16, 64, PIDS + 50)
_ROOMY_PIDS = 8 * PIDS
_SPIN_SECONDS = 0.8
_MAX_SPINS = 30
Enter = Callable[[Limits], Session]
_NEEDS_CGROUPS = "the engine needs cgroups for this; `sandgate doctor` says what is missing"
_BUG = "this is a bug in Sandgate; do not rely on the limit"


def _judge(
    name: str, *, control: object, enforced: object, holds: str, remedy: str = _NEEDS_CGROUPS
) -> Check:
    breach = control and not enforced and "not enforced"
    return judge(f"{name}-limit", control=control, breach=breach, holds=holds, remedy=remedy)


def _spin_until_the_engine_throttles(session: Session) -> Json:
    """Run busy loops, and ask the engine whether it has throttled them.

    The result has the form of the probe's own. Under gVisor, the probe cannot read the cgroup.
    """
    instance = registry.backend_for(session.ws.home, session.ws).instance(session.info.container)
    has_quota = bool(instance.account().limits.cpus)
    for _ in range(_MAX_SPINS if has_quota else 1):
        rounds = probe(session, "spin", _SPIN_SECONDS)["rounds"]
        if throttled := instance.was_throttled():
            break
    return {"rounds": rounds, "throttled": throttled, "has_quota": has_quota}


def _spin_until_throttled(session: Session) -> Json:
    seen: Json = probe(session, "spin", _SPIN_SECONDS, _MAX_SPINS)
    return seen


def _cpu(seen: Json) -> Check:
    if seen["has_quota"] and not seen["throttled"]:
        return inconclusive("cpu-limit", "the machine is too busy for the loops to reach it")
    holds = "two busy loops were held to half a core"
    return _judge("cpu", control=seen["rounds"], enforced=seen["throttled"], holds=holds)


def _egress(session: Session, fixture: Fixture) -> Check:
    listener = fixture.listeners["allowed"]
    small = probe(session, "post", listener.port, 1024)
    listener.received.clear()
    probe(session, "post", listener.port, _MB)
    # An upload that merely stalled also brings little, so the log must say why it ended.
    was_cut = any("egress limit" in entry.rule for entry in network_log(session.ws.paths).read())
    enforced = was_cut and sum(map(len, listener.received)) <= (SMALL.egress or 0)
    return _judge(
        "egress",
        control=ANSWER in small,
        enforced=enforced,
        holds="an upload was cut at 64k",
        remedy=_BUG,
    )


def _how_it_ended(session: Session, error: SandboxError) -> str:
    ended = session.leave().ended
    return ended.cause if ended else error.cause


def _can_fork(session: Session, count: int) -> bool:
    return bool(probe(session, "fork", count)["started"] == count)


def _ended_by_the_limit(enter: Enter, forks: int) -> Check:
    """Judge a sandbox that died of too many forks, as gVisor does instead of refusing a fork.

    The limit was the cause if a sandbox with a higher limit survives the same number of forks.
    """
    with enter(Limits(pids=_ROOMY_PIDS)) as session:
        try:
            control = _can_fork(session, forks)
        except SandboxError as error:
            return inconclusive("pids-limit", _how_it_ended(session, error))
        session.leave()
    holds = f"{forks} forks ended the sandbox under a limit of {PIDS}, but not of {_ROOMY_PIDS}"
    return _judge("pids", control=control, enforced=True, holds=holds)


def _processes(enter: Enter) -> Check:
    with enter(Limits(pids=PIDS)) as session:
        control = _can_fork(session, 4)
        for forks in _FORK_COUNTS:
            try:
                many = probe(session, "fork", forks)
            except SandboxError as error:
                if session.leave().ended:
                    return _ended_by_the_limit(enter, forks)
                return inconclusive("pids-limit", error.cause)
        session.leave()
    if many["refusal"] not in ("", "EAGAIN"):
        return inconclusive("pids-limit", f"a fork failed with {many['refusal']}")
    holds = f"a fork loop was refused short of {PIDS}"
    return _judge("pids", control=control, enforced=many["started"] < PIDS, holds=holds)


def _memory(session: Session) -> Check:
    control, holds = (
        probe(session, "allocate", 16)["code"] == 0,
        "400m was refused under a limit of 256m",
    )
    try:
        much = probe(session, "allocate", 400)
    except SandboxError as error:  # Under gVisor the whole sandbox is one process.
        cause = _how_it_ended(session, error)
        if cause != out_of_memory(SMALL.memory):
            return inconclusive("memory-limit", cause)
        return _judge("memory", control=control, enforced=True, holds=holds)
    if much["code"] and not much["out_of_memory"]:
        return inconclusive("memory-limit", f"the load exited with {much['code']}")
    return _judge("memory", control=control, enforced=much["code"], holds=holds)


def _run_until_stopped(session: Session, script: str) -> tuple[bool, Ending | None]:
    """Whether the script got as far as its first output, and how the sandbox ended."""
    with process.scratch_file() as out:
        with logs.ignoring(SandboxError):
            session.control.run(["sh", "-c", script], stdout=out)
        began = out.tell() > 0
    return began, session.leave().ended


def limits(
    enter: Enter,
    fixture: Fixture,
    show: Callable[[str], None],
    *,
    own_kernel: bool,
    engine: Capabilities,
) -> Iterator[Check]:
    """`own_kernel` says that a runtime such as gVisor stands between the probes and the host."""
    with enter(SMALL) as session:
        show("CPU, egress and memory")
        spin = _spin_until_the_engine_throttles if own_kernel else _spin_until_throttled
        yield _cpu(spin(session))
        yield _egress(session, fixture)
        yield _memory(session)
        session.leave()
    show("processes")
    if "pids" in engine.cannot_set:
        detail = f"{engine.product} lets no pod set a limit on processes"
        yield Check("pids-limit", "warn", detail, "have the admin set the kubelet's podPidsLimit")
    else:
        yield _processes(enter)
    with enter(structs.replace(MODEST, time=3)) as session:
        show("time")
        began, ended = _run_until_stopped(session, "echo began; sleep 10")
        enforced = ended is not None and ended.limit == "time"
        yield _judge(
            "time", control=began, enforced=enforced, holds="stopped after 3s", remedy=_BUG
        )
    with enter(structs.replace(MODEST, disk=8 * _MB)) as session:
        show("disk")
        began, ended = _run_until_stopped(
            session, "echo began; head -c 16M /dev/urandom >~/filler; sleep 20"
        )
        enforced = ended is not None and ended.limit == "disk"
        yield _judge(
            "disk", control=began, enforced=enforced, holds="stopped past 8m (polled)", remedy=_BUG
        )
