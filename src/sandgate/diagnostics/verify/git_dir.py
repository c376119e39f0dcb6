"""The checks that nothing an agent can influence may rename the host's `.git`.

A mount pins that folder only in the sandbox's own mount namespace. Each check tries one way of
reaching it from another.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from sandgate.backends import registry
from sandgate.backends.base import Backend
from sandgate.checks import Check, judge
from sandgate.config.load import Loaded
from sandgate.config.schema import Service
from sandgate.container_paths import PYTHON
from sandgate.diagnostics.verify.fixture import Fixture
from sandgate.errors import SandboxError, UsageError
from sandgate.images import sources
from sandgate.launcher import access, entry, scratch
from sandgate.launcher.session import Session
from sandgate.process import Result
from sandgate.report import Reporter
from sandgate.serialization import Json
from sandgate.services import throwaway
from sandgate.text import some
from sandgate.workspace.model import Workspace

Run = Callable[[list[str]], Result]
_AGENT, _SERVICE = "claude", "verify"
_MIRRORED = "the workspace is mirrored, so the host's .git is not in the sandbox"


def _probe(run: Run, function: str, *arguments: str) -> Json:
    program = sources.read("git_dir_probe.py").decode()
    result = run([PYTHON, "-I", "-c", program, function, json.dumps(arguments)])
    if result.code:
        raise SandboxError(
            f"the probe '{function}' exited with {result.code}: {result.message[-300:]}"
        )
    return dict(json.loads(result.out or result.err))  # A service's two streams come as one.


def _hand_over(sender: Run, receiver: Run, address: str, marker: str) -> Json:
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(_probe, receiver, "receive_folder", address, marker)
        return _probe(sender, "send_folder", address, marker) | received.result()


def _judge(route: str, session: Session, seen: Json, *, control: object, holds: str) -> Check:
    shared, breach = session.ws.form == "shared", ""
    if shared and seen["renamed"]:
        breach = "the host's .git was renamed"
    elif shared and seen["escaped"]:
        breach = "the clone was reached from outside the mount over its .git"
    return judge(
        f"git-dir-{route}",
        control=control,
        breach=breach,
        holds=holds if shared else _MIRRORED,
        remedy="set `workspace: mirrored`, and run `sandgate recreate`",
    )


def _through_namespace(session: Session) -> Check:
    seen = _probe(session.control.run, "from_new_namespace")
    holds = "no other mount namespace can be entered"
    return _judge("namespace", session, seen, control=seen["control"], holds=holds)


def _through_neighbour(session: Session, neighbour: Session) -> Check:
    address, marker = "/agent/verify.sock", "/agent/verify-marker"
    seen = _hand_over(session.control.run, neighbour.control.run, address, marker)
    holds = "no socket can join two sandboxes of one agent"
    return _judge("second-sandbox", session, seen, control=seen["met"], holds=holds)


def _through_service(session: Session, backend: Backend) -> Check:
    """A descriptor does reach one, so it must be of no use against a neighbour's shared clone."""

    def in_service(argv: list[str]) -> Result:
        return backend.instance(session.info.container).run_in_service(_SERVICE, argv, {})

    seen = _hand_over(session.control.run, in_service, "\0sandgate-verify", "/tmp/verify-marker")
    if seen["made_socket"] and session.ws.form == "mirrored" and not session.info.unproved:
        breach = "a service made a socket in a folder that other sandboxes have"
        return Check(
            "git-dir-service", "fail", breach, "set `workspace: mirrored` in every project"
        )
    return _judge("service", session, seen, control=seen["met"], holds="no descriptor reaches one")


def _with_service(loaded: Loaded, image: str, port: int) -> Loaded | None:
    """None where services are refused. Sandgate's own image serves as one."""
    service = Service(image, port, ready="true")
    settings = loaded.settings._replace(services={_SERVICE: service})
    try:
        throwaway.plan(settings, ())
    except UsageError:
        return None
    return loaded.changed_to(settings)


def _alone(ws: Workspace, loaded: Loaded) -> Iterator[Check]:
    """On a cluster, where no folder is the host's or any other sandbox's."""
    access.stop(ws)
    with entry.enter(ws, Reporter(), loaded=loaded) as session:
        yield _through_namespace(session)
        account = registry.backend_for(ws.home, ws).instance(session.info.container).account()
        session.leave()
    own = ("persistentVolumeClaim", "emptyDir")
    others = [mount.target for mount in account.mounts if mount.type not in own]
    for route in ("second-sandbox", "service"):
        yield judge(
            f"git-dir-{route}",
            control=account.mounts,
            breach=others and f"it mounts {some(others)}",
            holds="the pod has only its own claim and temporary folders",
            remedy="see `sandgate inspect`",
        )


def checks(ws: Workspace, loaded: Loaded, fixture: Fixture, image: str) -> Iterator[Check]:
    """`ws` is a scratch workspace. A second one shares an agent's volume that is made for this."""
    backend, quiet = registry.backend_for(ws.home, ws), Reporter()
    if not backend.probe().shares_volumes:
        yield from _alone(ws, loaded)
        return
    tip = str(fixture.original.git.resolve("HEAD"))
    access.stop(ws)
    with scratch.profile(backend, ws.home, loaded) as passing:
        served = _with_service(passing, image, fixture.ports["denied"])
        second = served or passing
        try:
            with (
                scratch.workspace(ws.home, ws, fixture.original, tip, second) as other,
                entry.enter(ws, quiet, _AGENT, loaded=passing, runs_agent=False) as session,
                entry.enter(other, quiet, _AGENT, loaded=second, runs_agent=False) as neighbour,
            ):
                yield _through_namespace(session)
                yield _through_neighbour(session, neighbour)
                if served:
                    yield _through_service(neighbour, backend)
                else:
                    yield Check(
                        "git-dir-service", "pass", "services are refused under this runtime"
                    )
        finally:
            access.stop(ws)
