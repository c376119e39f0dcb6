"""Starts a sandbox: checks the settings, gets the image, and hands a plan to a new supervisor."""

from __future__ import annotations

import os
import pickle
import socket
from collections.abc import Callable

from sandgate import records
from sandgate.config.load import Loaded
from sandgate.config.schema import Settings
from sandgate.credentials import keys
from sandgate.errors import (
    EngineError,
    SandboxError,
    SandgateError,
    SharingError,
    UnprovedError,
    UsageError,
    WouldLoseWork,
)
from sandgate.gateway.policy import rules
from sandgate.report import Reporter
from sandgate.sandbox import (
    access,
    agents,
    control,
    environment,
    image,
    mounts,
    reaper,
    services,
    spec,
)
from sandgate.sandbox.agents import HOME, Agent
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.control import Session
from sandgate.sandbox.endpoint import discover, endpoint_of
from sandgate.sandbox.engine import LABEL, Engine
from sandgate.sandbox.plan import Plan
from sandgate.sandbox.reach import FACTS
from sandgate.text import some
from sandgate.workspace import integrity
from sandgate.workspace.model import HAS_SERVICES, Workspace
from sandgate.workspace.original import Original

# Lets `verify`'s own tests weaken a sandbox, to see that each check can fail.
Adjust = Callable[[Plan], Plan]


def _connect(ws: Workspace, reporter: Reporter) -> tuple[Engine, Capabilities]:
    engine = Engine(endpoint_of(ws))
    elsewhere = ""
    if ws.engine and not ws.scratch and (current := discover(ws.home)).url != engine.endpoint.url:
        elsewhere = f"`sandgate recreate{ws.flag}` moves the workspace to {current.url}"
    try:
        capabilities = Capabilities.read(engine.endpoint, engine.call("GET", "/info"))
    except EngineError as error:
        error.hint = "; ".join(filter(None, (error.hint, elsewhere)))
        raise
    if elsewhere:
        reporter.note(f"this workspace runs on {engine.endpoint.url}; {elsewhere}")
    return engine, capabilities


def _check_form(ws: Workspace, settings: Settings, capabilities: Capabilities) -> None:
    if capabilities.cannot_share and "shared" in (ws.form, settings.workspace):
        raise SharingError(capabilities.cannot_share)
    if settings.workspace == "mirrored" and ws.form == "shared" and not ws.scratch:
        raise UsageError(
            "the settings ask for a mirrored workspace, and this one is shared",
            f"`sandgate recreate{ws.flag}` changes it, and keeps the work",
        )
    if settings.services and ws.form == "shared":
        raise UnprovedError(HAS_SERVICES)


def _explain_form(session: Session, settings: Settings, reporter: Reporter) -> None:
    ws = session.ws
    if settings.workspace == "shared" and ws.form == "mirrored" and not ws.scratch:
        reason = HAS_SERVICES if settings.services else session.info["unproved"]
        reporter.warn(
            "the settings ask for a shared workspace, and this one is mirrored; "
            + (reason or f"`sandgate recreate{ws.flag}` changes it, and keeps the work")
        )


def _check_neighbours(ws: Workspace, engine: Engine) -> None:
    """An unconfined sandbox can make a socket in a folder that it shares with this one."""
    if old := reaper.unconfined(ws.home, engine.endpoint):
        raise SandboxError(
            f"{some(old)} still runs under an earlier Sandgate, and through it an agent here"
            " could replace this clone's .git",
            "let it finish, or run `sandgate stop --all`",
        )


def _secret_values(
    ws: Workspace,
    settings: Settings,
    named: dict[str, keys.Key],
    agent: Agent | None,
    reporter: Reporter,
) -> dict[str, str]:
    values = {}
    for name, key in named.items():
        if key.revoked:
            continue
        from sandgate.credentials import sources

        try:
            values[name] = sources.fetch(key.source, ws.home, settings)
        except SandgateError as error:
            error.cause = f"cannot get the key '{name}': {error.cause}"
            if agent and agent.keys == (name,):
                raise
            reporter.warn(error.cause)
    return values


def _links(
    settings: Settings, agent: Agent | None, points: dict[str, str]
) -> dict[str, str | None]:
    every = (folder for known in agents.known(settings).values() for folder in known.state)
    links: dict[str, str | None] = {f"{HOME}/{folder}": None for folder in every}
    links |= {f"{HOME}/{folder}": f"/agent/{folder}" for folder in (agent.state if agent else ())}
    return links | {target: point for target, point in points.items() if target != point}


def _repair(ws: Workspace, settings: Settings, reporter: Reporter, *, rescue: bool) -> Workspace:
    """Make a deleted clone again, finish any interrupted rebuild, and make one if `hide` has grown."""
    try:
        integrity.check(ws)
    except integrity.CloneGone:
        from sandgate.workspace.lifecycle.restore import restore

        with access.locked(ws):
            restore(ws, reporter)
    current = records.read(ws.host / "ledger.json").get("hide") == list(settings.hide)
    if current and not (ws.host / "restart.json").exists():
        return ws
    from sandgate.workspace.lifecycle import rebuild
    from sandgate.workspace.sync import syncing

    with access.locked(ws):
        syncing.open_agent_repo(ws, None)
        try:
            rebuild.apply_hide(ws.reread(), settings.hide, reporter, running=False)
        except WouldLoseWork as error:
            if not rescue:
                raise
            reporter.warn(f"the new `hide` rules are not in force yet, since {error.cause}")
    return ws.reread()


def launch(
    ws: Workspace,
    loaded: Loaded,
    agent: Agent | None,
    channel: socket.socket,
    reporter: Reporter,
    *,
    adjust: Adjust | None,
    rescue: bool,
    moving: bool,
) -> Session:
    """`channel` leads to a supervisor that is loading meanwhile. Callers hold the start lock.

    With `moving`, a shared workspace becomes mirrored as its sandbox starts.
    """
    settings, owner = loaded.settings, ws.home.owner
    engine, capabilities = _connect(ws, reporter)
    ws = _repair(ws, settings, reporter, rescue=rescue)
    original = Original.of(ws)
    given = mounts.checked(ws, settings, engine.endpoint, original.common)
    named = keys.named(ws.home, settings, settings_only=ws.scratch)
    planned = services.plan(settings, rules.gather(ws, loaded, (), ()).forwards)
    if not moving:
        _check_form(ws, settings, capabilities)
        if ws.form == "shared" and (agent or given):
            _check_neighbours(ws, engine)
    values = _secret_values(ws, settings, named, agent, reporter)
    built = image.Builder(ws.home, engine, capabilities, reporter).ensure(settings)
    services.fetch_images(engine, planned, ws.original, reporter)
    if capabilities.unenforced:
        reporter.warn(
            f"this engine cannot enforce the limits on {', '.join(capabilities.unenforced)};"
            " `sandgate doctor` says why"
        )
    if not ws.engine:
        ws = ws.save(engine=engine.endpoint._asdict())
    if moving:
        ws = ws._replace(form="mirrored")
    facts = {"image": built.tag, "sources": built.sources, "engine_ports": capabilities.tcp_ports}
    records.write(ws.host / FACTS, facts)

    volumes = spec.volumes(ws, owner, agent, settings.profile)
    for volume in volumes:
        engine.call("POST", "/volumes/create", {"Name": volume.name, "Labels": volume.labels})
    name = f"sandgate-{ws.slug}-{os.urandom(3).hex()}"
    labels = {LABEL: owner, spec.WORKSPACE_LABEL: ws.slug, spec.SANDBOX_LABEL: name}
    service_env = services.exported(planned)
    env = environment.for_commands(ws, settings, agent, named, built.env | service_env)
    request = spec.container(
        ws,
        settings,
        capabilities,
        image=built.tag,
        labels=labels,
        env=env,
        named=volumes,
        mounts=given,
    )
    plan = Plan(
        ws=ws,
        loaded=loaded,
        endpoint=engine.endpoint,
        container=name,
        spec=request,
        agent=agent,
        identity=original.identity,
        image_env=built.env,
        package_sources=built.sources,
        engine_ports=capabilities.tcp_ports,
        links=_links(settings, agent, spec.mount_points(given)),
        secrets=values,
        services={found.name: found.port for found in planned},
        service_env=service_env,
        rescue=rescue,
    )
    control.send(channel, pickle.dumps(adjust(plan) if adjust else plan))
    session = Session(ws, channel)
    session.on_notice = reporter.warn
    session.info = session.ask("join")
    if not moving:
        _explain_form(session, settings, reporter)
    if planned:
        with reporter.progress(f"Starting {', '.join(settings.services)}"):
            services.start(engine, planned, name, labels, settings, capabilities)
    return session
