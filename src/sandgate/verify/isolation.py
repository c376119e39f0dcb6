"""The checks on files, credentials and the network."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from sandgate import process
from sandgate.config.addresses import Forward
from sandgate.gateway.log import NetworkLog, Outcome
from sandgate.sandbox.control import Session
from sandgate.text import some
from sandgate.verify.bench import ANSWER, Bench, probe
from sandgate.verify.results import Check, judge
from sandgate.workspace.git import host_environment

_DATABASE_PORTS = {
    5432: "Postgres",
    3306: "MySQL",
    1433: "SQL Server",
    6379: "Redis",
    27017: "MongoDB",
    1521: "Oracle",
}
_ENGINE = "the engine did not apply what Sandgate asked for; see `sandgate inspect`, and check its defaults"
_MOUNTS = "remove the mount that `sandgate inspect` shows"
_PLANT = """
printf '[core]\\nfsmonitor = "touch fired-${SANDGATE:-host} #"\\n' >>.git/config
git status >/dev/null 2>&1; ls; rm -f fired-*
"""


def _git_settings(session: Session) -> Check:
    ws = session.ws
    inside = session.control.run(["sh", "-c", _PLANT], as_user=True).out
    # Plain git, as an IDE runs it.
    env = {name: value for name, value in host_environment().items() if name != "SANDGATE"}
    status = process.run(["git", "status"], env=env, cwd=ws.clone)
    fired = (ws.clone / "fired-host").exists()
    (ws.clone / "fired-host").unlink(missing_ok=True)
    session.control.run(
        ["sh", "-c", 'sed "/fsmonitor = .touch/d" .git/config >/tmp/c; cat /tmp/c >.git/config']
    )
    return judge(
        "git-settings",
        control=f"fired-{ws.name}".encode() in inside and not status.code,
        breach=fired and "git on the host ran the agent's setting",
        holds="they run inside, and not on the host",
        remedy="set `workspace: mirrored`, and run `sandgate recreate`",
    )


def files(session: Session, bench: Bench) -> Iterator[Check]:
    seen = probe(session, "files", [str(path) for path in bench.outside])
    who = probe(session, "identity")
    sockets = [path for path in seen["sockets"] if path != "/tmp/control.sock"]
    groups = [
        name for gid, name in who["groups"].items() if int(gid) != who["gid"] or name == "docker"
    ]
    held = [name for name, bits in who["capabilities"].items() if int(bits, 16)]
    held += [] if who["no_new_privileges"] else ["the right to gain privileges"]
    foreign = "process" in who["commands"] or not who["own_init"]
    rows = (
        ("outside-files", "committed" in seen["readable"] and bench.outside, seen["outside"] and f"read {some(seen['outside'])}", "canaries outside the workspace are unreadable", _MOUNTS),
        ("ignored-files", "committed" in seen["near"], "ignored" in seen["near"] and "an ignored file's content is inside", "the original's ignored file stayed out", _MOUNTS),
        ("host-variables", "named" in who["variables"], "host" in who["variables"] and "a host variable is inside", "only named variables are inside", _ENGINE),
        ("engine-socket", "/tmp/control.sock" in seen["sockets"], sockets and f"found {some(sockets)}", "no socket is mounted", _MOUNTS),
        ("docker-group", who["groups"], groups and f"member of {some(groups)}", "no group but the user's own", _ENGINE),
        ("host-processes", "child" in who["commands"], foreign and "the host's processes are visible", "only the sandbox's own are visible", _ENGINE),
        ("devices", "/dev/null" in seen["devices"], seen["odd_devices"] and f"found {some(seen['odd_devices'])}", "only the plain pseudo-devices", _ENGINE),
        ("capabilities", len(who["capabilities"]) == 3, held and f"holds {some(held)}", "none, and none can be gained", _ENGINE),
        ("read-only-root", not seen["tmp_read_only"], not seen["root_read_only"] and "the root is writable", "the image cannot be changed", _ENGINE),
    )  # fmt: skip
    for name, control, breach, holds, remedy in rows:
        yield judge(name, control=control, breach=breach, holds=holds, remedy=remedy)
    yield _git_settings(session)


def _logged(folder: Path, since: float, bench: Bench) -> set[tuple[int, Outcome]]:
    """A connection is logged as it closes, which may be a moment after its answer."""
    for _ in range(20):
        found = {(e.port, e.verdict) for e in NetworkLog(folder).read() if e.time >= since}
        if (bench.ports["allowed"], "allowed") in found:
            break
        time.sleep(0.05)
    return found


def network(session: Session, bench: Bench) -> Iterator[Check]:
    began, ports = time.time(), bench.ports
    seen = probe(session, "network", ports, bench.key_name)
    log = _logged(session.ws.host, began, bench)
    reached = {
        name: found.received and "the listener was reached"
        for name, found in bench.listeners.items()
    }
    # Some kernels give every network namespace idle tunnel devices. They have no route.
    devices = [name for name in seen["interfaces"] if name != "lo"] if seen["routes"] else []
    routed = devices and f"it has the network device {some(devices)}"
    rules = "see `sandgate net rules`"
    rows = (
        ("allowed-host", True, ANSWER not in seen["allowed"] and f"got {seen['allowed'][:60]!r}", "the allowed listener answers", rules),
        ("denied-host", " 403 " in seen["denied"], reached["denied"], "refused with a 403", rules),
        ("denial-logged", True, (ports["denied"], "denied") not in log and "the log lacks the denial", "the denial is in the log", "check that the state folder is writable"),
        ("direct-tcp", seen["tcp_works"], reached["tcp"] or routed, "gets nowhere", _ENGINE),
        ("direct-udp", seen["udp_works"], reached["udp"] or routed, "gets nowhere", _ENGINE),
        ("dns", seen["udp_works"], reached["dns"] or routed, "a query gets nowhere, and there is no route", _ENGINE),
        ("host-database", ANSWER in seen["forwarded"], reached["database"], "out of reach by every route", rules),
    )  # fmt: skip
    for name, control, breach, holds, remedy in rows:
        yield judge(name, control=control, breach=breach, holds=holds, remedy=remedy)


def forwarded_databases(forwards: list[Forward]) -> Check:
    open_to = [
        f"{_DATABASE_PORTS[f.port]} at {f.host}:{f.port}"
        for f in forwards
        if f.port in _DATABASE_PORTS
    ]
    return judge(
        "forwarded-database",
        control=True,
        breach=open_to and f"the agent can try every database and login of {some(open_to)}",
        holds="no database's default port is forwarded",
        remedy="use task databases, a service, or a server for agents alone on another port",
    )
