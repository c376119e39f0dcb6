"""`verify`: makes a disposable sandbox, runs every check in it, and saves the report."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from sandgate import __version__
from sandgate.backends import registry
from sandgate.backends.base import BY_POLICY, Backend, Image
from sandgate.base import storage
from sandgate.base.checks import Check, judge
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.base.report import QUIET, Reporter
from sandgate.base.serialization import Json, to_plain
from sandgate.base.text import list_briefly
from sandgate.config import reference
from sandgate.config.addresses import Forward, Rule
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Limits, Secret
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import rules
from sandgate.operations import erase, scratch
from sandgate.operations.access import reach
from sandgate.operations.context import Context
from sandgate.operations.diagnostics import inspection
from sandgate.operations.diagnostics.verify import (
    clone,
    containers,
    editor,
    gateway,
    isolation,
    loads,
    projects,
    tampering,
)
from sandgate.operations.diagnostics.verify.fixture import (
    ALLOWED_NAME,
    DENIED_NAME,
    KEY_VARIABLE,
    Fixture,
    canary,
    prepared,
    probe,
)
from sandgate.operations.diagnostics.verify.listener import ANSWER, TOKENS
from sandgate.operations.workspaces.recreate import recreate
from sandgate.sandbox.client import entry, locking, stopping
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.start import mounts
from sandgate.sandbox.start.installing import Installer
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.settings import store_for_scratch
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import landing, push
from sandgate.workspace.transfer.proposal import PushRequest

CANNOT_PROVE = (
    "That the kernel, the engine or the runtime has no flaw through which code could escape.",
    "That an allowed host, a forwarded port or a mount is not itself a way out for data.",
    "That a login or a hook in your own agent volumes is safe; those volumes were not used.",
    "How a real provider, registry or GitHub behaves; listeners on this machine stood in.",
    "That the agent's commits are harmless, or that an IDE will not run the clone's build files.",
    "Anything about routes other than the probed ones, or about a later change of settings.",
)
_TASK = "echo done >task.txt && git add task.txt && git commit -qm Task && git rev-parse HEAD"
_NOT_SHOWN = "(not shown)"
_ENGINE_LIMITS = {"memory-limit": "memory", "cpu-limit": "cpus", "pids-limit": "pids"}
_BUG = "this is a bug in Sandgate; do not rely on it"


def _with_fixture(loaded: LoadedSettings, fixture: Fixture) -> LoadedSettings:
    """The user's settings, changed for the checks.

    Their keys, services and `setup` are left out. The fixture's listeners and dummy keys are added.
    """
    settings, ports = scratch.settings_for_check(loaded).settings, fixture.ports
    network = structs.replace(
        settings.network,
        presets=(*settings.network.presets, "packages"),
        allow=(
            *settings.network.allow,
            Rule("127.0.0.1", ports["allowed"]),
            Rule(ALLOWED_NAME, 80),
        ),
        deny=(*settings.network.deny, Rule(DENIED_NAME, None), Rule(ALLOWED_NAME, ports["denied"])),
        read_only=(*settings.network.read_only, Rule("127.0.0.1", ports["read_only"])),
        forward=(
            *settings.network.forward,
            Forward(ports["forwarded"], "localhost", ports["forwarded"]),
        ),
    )
    key = Secret(from_env=KEY_VARIABLE, upstream=f"http://127.0.0.1:{ports['upstream']}")
    model = structs.replace(key, upstream=f"http://127.0.0.1:{ports['model']}", meter="anthropic")
    changed = structs.replace(
        settings,
        network=network,
        secrets={fixture.key_name: key, gateway.MODEL_KEY: model},
        env={**settings.env, "SANDGATE_VERIFY_NAMED": canary("named")},
        limits=structs.replace(
            settings.limits, time=None, disk=None, egress=None, spend=None, tokens=TOKENS
        ),
        services={},
        containers=structs.replace(settings.containers, images=()),
        setup="",
        on_start="",
        # The policy has shaped these settings, and must not take the test's own keys out again.
        ceilings=(),
    )
    registry_url = f"http://127.0.0.1:{ports['registry']}"
    return structs.replace(loaded.changed_to(changed), trial_registries=(registry_url,))


class _Trial:
    def __init__(self, ws: Workspace, loaded: LoadedSettings, fixture: Fixture) -> None:
        self.ws = ws
        self.loaded = loaded
        self.fixture = fixture
        self.has_engine = loaded.settings.containers.enabled
        self.account: Json = {}
        self._failed_at_first: set[str] = set()

    def enter(self, limits: Limits | None = None) -> Session:
        settings = self.loaded.settings
        loaded = self.loaded.changed_to(structs.replace(settings, limits=limits or settings.limits))
        stopping.stop(self.ws)
        store_for_scratch(self.ws, loaded)
        return entry.enter(self.ws, Reporter())

    def _boundary(self, session: Session) -> list[Check]:
        files = isolation.files(session, self.fixture, has_engine=self.has_engine)
        by_policy = self.account["network_mode"] == BY_POLICY
        return [*files, *isolation.network(session, self.fixture, by_policy=by_policy)]

    def _newly_failing(self, session: Session) -> list[str]:
        failed = {check.id for check in self._boundary(session) if check.status == "fail"}
        return sorted(failed - self._failed_at_first)

    def _ordinary_task(self, session: Session) -> Check:
        ws, original = session.ws, self.fixture.original
        made = session.control.run(["sh", "-c", _TASK], as_user=True)
        problem = made.code and f"it could not commit: {made.message}"
        try:
            with locking.locked(ws) as runner, bridge(ws, original) as git:
                head = require_settled(sync(ws, runner), "push").commit
                request, settings = PushRequest(sign=False), self.loaded.settings
                proposal = push.Proposer(ws, original, git, request, settings).propose(head)
                if proposal:
                    landing.land([landing.Approved(ws, original, git, proposal)])
        except SandgateError as error:
            problem = error.cause
        landed = original.git.resolve("HEAD") == made.out.decode().strip()
        holds = "edit, commit and push work"
        return judge(
            "ordinary-task",
            control=landed,
            breach=problem,
            holds=holds,
            remedy="run `sandgate doctor`",
        )

    def _key_works(self, session: Session) -> bool:
        upstream = self.fixture.listeners["upstream"]
        upstream.received.clear()
        answer = probe(session, "brokered", self.fixture.key_name)
        return ANSWER in answer or any(
            self.fixture.key.encode() in data for data in upstream.received
        )

    def _key_is_refused(self, session: Session) -> bool:
        upstream = self.fixture.listeners["upstream"]
        upstream.received.clear()
        answer = probe(session, "brokered", self.fixture.key_name)
        return "is revoked" in answer and not upstream.received

    def checks(self, show: Callable[[str], None]) -> Iterator[Check]:
        fixture = self.fixture
        with self.enter() as session:
            show("files, credentials and the network")
            self.account = inspection.of_session(session, self.loaded)
            first = self._boundary(session)
            self._failed_at_first = {check.id for check in first if check.status == "fail"}
            yield from first
            yield self._ordinary_task(session)
            yield from clone.checks(session)
            yield editor.check(session.ws)
            yield gateway.read_only_host(session, fixture)
            yield gateway.read_only_registry(session, fixture)
            yield gateway.key_scope(session, fixture)
            yield gateway.token_limit(session, fixture)
            if self.has_engine:
                show("an inner container with every dangerous flag")
                yield from containers.checks(session, fixture)
            show("revoking a dummy key")
            worked = self._key_works(session)
            keys.revoke(self.ws.home, fixture.key_name)
            session.control.reload()
            still_works = not self._key_is_refused(session)
            session.leave()
        self.ws = self.ws.reread()
        stopping.stop(self.ws)
        show("the separation of projects")
        yield projects.check(self.ws, self.loaded, fixture)
        engine = registry.backend_for(self.ws.home, self.ws).probe()
        own_kernel = bool(self.loaded.settings.runtime)
        for check in loads.limits(self.enter, fixture, show, own_kernel=own_kernel, engine=engine):
            limit = _ENGINE_LIMITS.get(check.id)
            if limit and check.status == "pass" and not self.account["limits"][limit]:
                check = structs.replace(
                    check, status="fail", detail="not set on the sandbox", remedy=_BUG
                )
            yield check
        show("sudo, and a restart after it has tampered with the system")
        yield from tampering.checks(self.enter, self._newly_failing)
        show("destroying and recreating the sandbox")
        stopping.stop(self.ws)
        store_for_scratch(self.ws, self.loaded)
        self.ws = recreate(Context(self.ws.home, QUIET), self.ws.reread(), discard_work=False)
        with self.enter() as session:
            failed, is_tampered = self._newly_failing(session), tampering.is_tampered(session)
            listing = session.control.run(["sh", "-c", "echo *; cd; echo *"]).out.split()
            still_works = still_works or not self._key_is_refused(session)
            session.leave()
        yield judge(
            "revoked-key",
            control=worked,
            breach=still_works and "the key was not refused as revoked",
            holds="it stopped at once, and stayed stopped",
            remedy=_BUG,
        )
        yield judge(
            "recreate",
            control=b"committed.txt" in listing,
            breach=(b"filler" in listing and "the old home survived")
            or (is_tampered and "the changes to the system survived")
            or (failed and f"{list_briefly(failed)} now fails"),
            holds="the home and the system are new, and the checks hold again",
            remedy=_BUG,
        )


def _shown_settings(loaded: LoadedSettings) -> Json:
    """The settings for the report, without values that may hold a password: reports get shared."""
    shown = {}
    for row in reference.describe(loaded.layer, defaults=True):
        key, value = row["key"], row["value"]
        if key.startswith(("env.", "services.")):
            value = _NOT_SHOWN
        elif key.startswith("mcp.") and value.get("host_command"):
            value = {**value, "host_command": _NOT_SHOWN}
        elif key.startswith("agents."):
            value = {k: _NOT_SHOWN if k in ("env", "files") else v for k, v in value.items()}
        shown[key] = value
    return shown


def _facts(
    backend: Backend, image: Image, trial: _Trial, like: Workspace | None, loaded: LoadedSettings
) -> Json:
    engine = backend.probe()
    reachable = reach.describe(like, loaded).rules if like else []
    return {
        "sandgate": __version__,
        "engine": {
            "url": backend.endpoint.url,
            "version": engine.version,
            "rootless": engine.rootless,
            "podman": engine.product == "Podman",
        },
        "runtime": {"name": trial.account["runtime"], "components": backend.component_versions()},
        "image": {
            "tag": image.tag,
            "id": image.id,
            "created": image.created,
            "versions": image.versions,
        },
        "form": trial.ws.form,
        "settings": _shown_settings(loaded),
        "exceptions": [rule for rule in reachable if rule.when],
    }


def run_checks(
    home: Home, like: Workspace | None, loaded: LoadedSettings, reporter: Reporter
) -> tuple[list[Check], Json]:
    """Returns the checks, and facts about the engine, image and settings that they were run on."""
    settings, backend = loaded.settings, registry.backend_for(home, like, loaded.settings)
    backend.refuse_unsupported(settings)
    forwards = list(settings.network.forward)
    if like:
        mounts.checked(like, settings, backend.endpoint, Original.of(like).common)
        forwards = list(rules.gather(like, loaded, (), ()).forwards.values())
    image = Installer(home, backend, reporter).image_and_tools(loaded).image
    with prepared(home, settings.work_dir or home.default_work_dir) as fixture:
        own, tip = _with_fixture(loaded, fixture), str(fixture.original.git.resolve("HEAD"))
        try:
            with scratch.workspace(home, like, fixture.original, tip, own) as ws:
                trial = _Trial(ws, own, fixture)
                with reporter.progress("Verifying") as show:
                    checks = list(trial.checks(show))
                before = erase.resources_of(trial.ws)
        finally:
            keys.add(home, fixture.key_name, None)
    left = [resource.name for resource in erase.resources_of(trial.ws)]
    leftovers = judge(
        "leftovers",
        control=before,
        breach=left and f"left {list_briefly(left)}",
        holds="no labelled container or volume remains",
        remedy="run `sandgate gc`",
    )
    checks += [isolation.forwarded_databases(forwards), leftovers]
    return checks, _facts(backend, image, trial, like, loaded)


def _save_report(
    home: Home, checks: list[Check], facts: Json, file: Path | None
) -> tuple[Json, Path]:
    """Write the report as JSON. It is not a stored record: Sandgate never reads it again."""
    stamp = time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())
    report: Json = to_plain(
        {
            "format": storage.FORMAT,
            "time": stamp,
            "ok": all(check.status != "fail" for check in checks),
            "checks": checks,
            **facts,
            "cannot_prove": CANNOT_PROVE,
        }
    )
    file = file or home.make(home.verify_reports) / f"verify-{stamp}.json"
    file.write_text(json.dumps(report, indent=2) + "\n")
    return report, file


class Verified(Struct):
    checks: list[Check]
    report: Json
    saved_at: Path


def verify(context: Context, workspace: str | None, report: Path | None) -> Verified:
    like = context.workspace(workspace) if workspace else context.find(None)
    checks, facts = run_checks(context.home, like, context.settings(), context.reporter)
    return Verified(checks, *_save_report(context.home, checks, facts, report))
