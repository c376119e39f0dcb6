"""The checks on files, credentials and the network."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator

from sandgate.base import process
from sandgate.base.checks import Check, inconclusive, judge
from sandgate.base.container_paths import ENGINE_SOCKETS
from sandgate.base.paths import WorkspacePaths
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly
from sandgate.config.addresses import Forward
from sandgate.gateway.log import Outcome, network_log
from sandgate.git.commands import host_environment
from sandgate.operations.diagnostics.verify.fixture import (
    ALLOWED_NAME,
    DENIED_NAME,
    TOO_SLOW,
    Fixture,
    probe,
)
from sandgate.operations.diagnostics.verify.listener import ANSWER
from sandgate.sandbox.client.session import Session

_DATABASE_PORTS = {
    5432: "Postgres",
    3306: "MySQL",
    1433: "SQL Server",
    6379: "Redis",
    27017: "MongoDB",
    1521: "Oracle",
}
_judge_engine = functools.partial(
    judge, remedy="the engine did not apply what Sandgate asked for; see `sandgate inspect`"
)
_OWN_SOCKET = "/tmp/control.sock"  # The probe makes this socket, to show that its search works.
_INNER_ENGINE_SOCKETS = (f"{ENGINE_SOCKETS}/docker.sock", f"{ENGINE_SOCKETS}/daemon.sock")
_MANAGED_SETTINGS = ["/etc/claude-code/managed-settings.json", "/etc/gemini-cli/settings.json"]
_REMOVE_MOUNT = "remove the mount that `sandgate inspect` shows"
_PLANT_GIT_SETTING = """
where='$(test -e /opt/sandgate/confine && echo inside || echo host)'
printf '[core]\\nfsmonitor = "touch fired-%s #"\\n' "$where" >>.git/config
git status >/dev/null 2>&1; ls; rm -f fired-*
"""


def _git_settings(session: Session) -> Check:
    ws = session.ws
    inside = session.control.run(["sh", "-c", _PLANT_GIT_SETTING], as_user=True).out
    # Plain git, as an IDE runs it.
    status = process.run(["git", "status"], env=host_environment(), cwd=ws.clone)
    fired = (ws.clone / "fired-host").exists()
    (ws.clone / "fired-host").unlink(missing_ok=True)
    session.control.run(
        ["sh", "-c", 'sed "/fsmonitor = .touch/d" .git/config >/tmp/c; cat /tmp/c >.git/config']
    )
    return judge(
        "git-settings",
        control=b"fired-inside" in inside and not status.code,
        breach=fired and "git on the host ran the agent's setting",
        holds="they run inside, and not on the host",
        remedy="this is a bug in Sandgate; do not open a sandbox clone",
    )


def _found(things: list[str]) -> str:
    return f"found {list_briefly(things)}" if things else ""


def files(session: Session, fixture: Fixture, *, has_engine: bool) -> Iterator[Check]:
    seen = probe(session, "files", [str(path) for path in fixture.outside])
    own_sockets = [_OWN_SOCKET, *(_INNER_ENGINE_SOCKETS if has_engine else ())]
    judge_mounts = functools.partial(judge, remedy=_REMOVE_MOUNT)
    yield judge_mounts(
        "outside-files",
        control="committed" in seen["readable"] and fixture.outside,
        breach=_found(seen["outside"]),
        holds="canaries outside the workspace are unreadable",
    )
    yield judge_mounts(
        "ignored-files",
        control="committed" in seen["near"],
        breach="ignored" in seen["near"] and "an ignored file's content is inside",
        holds="the original's ignored file stayed out",
    )
    yield judge_mounts(
        "engine-socket",
        control=_OWN_SOCKET in seen["sockets"],
        breach=_found([path for path in seen["sockets"] if path not in own_sockets]),
        holds="no socket is mounted",
    )
    yield _judge_engine(
        "devices",
        control="/dev/null" in seen["devices"],
        breach=_found(seen["odd_devices"]),
        holds="only the plain pseudo-devices",
    )
    own = probe(session, "own_files", _MANAGED_SETTINGS)
    yield _judge_engine(
        "own-files",
        control=own["control"],
        breach=own["changeable"] and f"{list_briefly(own['changeable'])} can be changed",
        holds="Sandgate's programs, their libraries and agents' managed settings cannot be changed",
    )
    yield from _identity(session)
    yield _git_settings(session)


def _identity(session: Session) -> Iterator[Check]:
    who = probe(session, "identity")
    yield _judge_engine(
        "host-variables",
        control="named" in who["variables"],
        breach="host" in who["variables"] and "a host variable is inside",
        holds="only named variables are inside",
    )
    groups = who["groups"].items()
    yield _judge_engine(
        "docker-group",
        control=groups,
        breach=_found([name for gid, name in groups if int(gid) != who["gid"] or name == "docker"]),
        holds="no group but the user's own",
    )
    yield _judge_engine(
        "host-processes",
        control="child" in who["commands"],
        breach=("process" in who["commands"] or not who["own_init"]) and "they are visible",
        holds="only the sandbox's own are visible",
    )
    held = [name for name, bits in who["capabilities"].items() if int(bits, 16)]
    yield _judge_engine(
        "capabilities",
        control=len(who["capabilities"]) >= 2,
        breach=_found(held) or (not who["no_new_privileges"] and "privileges can be gained"),
        holds="none, and none can be gained",
    )


def _logged_verdicts(
    paths: WorkspacePaths, since: float, fixture: Fixture
) -> set[tuple[int, Outcome]]:
    """The ports and verdicts in the network log since the given time.

    This waits for the allowed connection's entry. A connection is logged when it closes, which may
    be a moment after the probe has had its answer.
    """
    for _ in range(100):
        found = {(e.port, e.verdict) for e in network_log(paths).read() if e.time >= since}
        if any(port == fixture.ports["allowed"] for port, _ in found):
            break
        time.sleep(0.05)
    return found


def _look_up_breach(names: Json | None) -> str:
    if not names:
        return "its resolver is set to ask a server outside it"
    if names["has_text"] or not (names["allowed"] or "127.").startswith("127."):
        return "a name server answered"
    return "a denied name has an address" if names["denied"] else ""


def network(session: Session, fixture: Fixture, *, by_policy: bool) -> Iterator[Check]:
    began, ports = time.time(), fixture.ports
    seen = probe(
        session, "network", ports, fixture.key_name, by_policy, [ALLOWED_NAME, DENIED_NAME]
    )
    log = _logged_verdicts(session.ws.paths, began, fixture)
    reached = {
        name: found.received and "the listener was reached"
        for name, found in fixture.listeners.items()
    }
    # Some kernels give every network namespace idle tunnel devices. They have no route.
    devices = [name for name in seen["interfaces"] if name != "lo"] if seen["routes"] else []
    # A pod that a network policy closes off does have a route. Its start has already proved, with a
    # probe, that nothing gets through.
    routed = devices and not by_policy and f"it has the network device {list_briefly(devices)}"
    judge_rules = functools.partial(judge, remedy="see `sandgate net rules`")
    if TOO_SLOW in (seen["allowed"], seen["denied"], seen["forwarded"]):
        yield inconclusive("network", "the sandbox was too slow to answer")
        return
    yield judge_rules(
        "allowed-host",
        control=True,  # This check is itself the positive control for "denied-host".
        breach=ANSWER not in seen["allowed"] and f"got {seen['allowed'][:60]!r}",
        holds="the allowed listener answers",
    )
    yield judge_rules(
        "denied-host",
        control=" 403 " in seen["denied"],
        breach=reached["denied"],
        holds="refused with a 403",
    )
    yield judge(
        "denial-logged",
        control=log,
        breach=(ports["denied"], "denied") not in log and "the log lacks the denial",
        holds="the denial is in the log",
        remedy="check that the state folder is writable",
    )
    for kind in ("tcp", "udp"):
        yield _judge_engine(
            f"direct-{kind}",
            control=seen[f"{kind}_works"],
            breach=reached[kind] or routed,
            holds=f"gets nowhere, and {'the start proved its policy' if by_policy else 'there is no route'}",
        )
    yield _judge_engine(
        "dns",
        control=seen["names"] and seen["names"]["allowed"] and seen["udp_works"],
        breach=reached["dns"] or reached["denied"] or routed or _look_up_breach(seen["names"]),
        holds="only allowed names resolve, to made-up addresses, and no name server is reached",
    )
    yield judge_rules(
        "host-database",
        control=ANSWER in seen["forwarded"],
        breach=reached["database"],
        holds="out of reach by every route",
    )


def forwarded_databases(forwards: list[Forward]) -> Check:
    open_to = [
        f"{_DATABASE_PORTS[f.port]} at {f.host}:{f.port}"
        for f in forwards
        if f.port in _DATABASE_PORTS
    ]
    return judge(
        "forwarded-database",
        control=True,
        breach=open_to and f"the agent can try every database and login of {list_briefly(open_to)}",
        holds="no database's default port is forwarded",
        remedy="use task databases, a service, or a server for agents alone on another port",
    )
