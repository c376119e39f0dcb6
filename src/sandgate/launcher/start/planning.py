"""Checks the settings, gets the images and keys, and makes the supervisor's plan."""

from __future__ import annotations

import os

from sandgate import logs, storage
from sandgate.agents import environment, registry
from sandgate.config.load import Loaded
from sandgate.credentials import keys
from sandgate.gateway.policy import rules
from sandgate.launcher.start import agent_storage, mounts, preflight, sandbox_spec
from sandgate.launcher.start.equipment import Manner, Outfitter
from sandgate.launcher.start.facts import StartFacts, start_facts
from sandgate.launcher.start.request import StartRequest
from sandgate.report import Reporter
from sandgate.services import inner_engine, throwaway
from sandgate.supervisor.plan import Plan
from sandgate.workspace import preferences
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original


def _record(ws: Workspace, facts: StartFacts, reporter: Reporter) -> None:
    before = start_facts(ws)
    for note in facts.notes:
        if note not in before.notes:
            reporter.note(note)
    if facts != before:
        storage.write(ws.paths.start_facts, facts)


def make_plan(ws: Workspace, loaded: Loaded, request: StartRequest, reporter: Reporter) -> Plan:
    settings = loaded.settings
    agent = registry.get(settings, request.agent) if request.agent else None
    backend = preflight.reach_engine(ws, settings, reporter)
    if not request.only_looking:  # Then it has no engine.
        backend.refuse_unsupported(settings)
        inner_engine.check(settings)
    capabilities = backend.probe()
    ws = preflight.repair(ws, settings, reporter, rescue=request.rescue)
    original = Original.of(ws)
    given = mounts.checked(ws, settings, backend.endpoint, original.common)
    services = throwaway.plan(settings, rules.gather(ws, loaded, (), ()).forwards)
    throwaway.check_seeds(services, ws.original)
    key_values = preflight.read_keys(ws, settings, agent, reporter)

    folder = request.place.folder(settings.start_in)
    is_addon = agent and agent is registry.BUILT_IN.get(agent.name) and request.runs_agent
    addon = agent.name if agent and is_addon else None
    manner = Manner(is_rescue=request.rescue, installs=not request.only_looking, next_agent=addon)
    outfitter = Outfitter(ws.home, backend, reporter, manner)
    equipment = outfitter.equip(loaded, folder)
    recipe, image, toolbox = equipment.recipe, equipment.image, equipment.toolbox
    if addon:
        outfitter.agent(recipe, addon)
    if capabilities.unenforced:
        reporter.warn(
            f"this engine cannot enforce the limits on {', '.join(capabilities.unenforced)};"
            " `sandgate doctor` says why"
        )
    for limit in capabilities.cannot_set:
        if ("limits", limit) in loaded.layer:
            reporter.warn(f"limits.{limit} cannot be set on {capabilities.product}")
    given_addons = [*toolbox.addons, *([recipe.agents[addon]] if addon else [])]
    delivered = backend.deliver(ws.home, image, given_addons, reporter)

    if not ws.engine or (ws.engine.cluster and ws.engine != backend.endpoint):
        ws = ws.save(engine=backend.endpoint)
    if not request.only_looking:
        sources, ports = [*image.sources, *toolbox.sources], list(capabilities.api_ports)
        _record(ws, StartFacts(image.tag, sources, ports, folder, equipment.notes), reporter)

    service_variables = throwaway.exported(services)
    taken = preferences.of(original)
    variables = environment.for_sandbox(
        ws,
        # A push can change those files, and these variables also reach the relay.
        loaded._replace(settings=settings._replace(env_file=())),
        agent,
        keys.named(ws.home, settings, settings_only=ws.scratch),
        inherited=image.variables | service_variables,
        preferences=taken,
        instructions="",
        host={},  # Only their names matter here.
        tools=toolbox.contribution,
    ).variables
    of_agent = agent_storage.choose(ws, settings, agent, backend) if agent else None
    spec = sandbox_spec.make(
        ws,
        settings,
        capabilities,
        name=f"sandgate-{ws.slug}-{os.urandom(3).hex()}",
        image=delivered,
        of_agent=of_agent,
        variables=variables,
        mounts=given,
        addons=[*recipe.agents.values(), *toolbox.addons],
        services=services,
        lower_only=loaded.has_lapsed_memory,
    )
    engine, images = None, {}
    if recipe.engine and toolbox.docker_client:
        engine = sandbox_spec.engine_beside(ws, spec, recipe.engine.tag)
        images = outfitter.images_for_engine(settings.containers.images)
    return Plan(
        ws=ws,
        loaded=loaded,
        backend=backend,
        spec=spec,
        recipe=recipe,
        image=image,
        toolbox=toolbox,
        agent=agent,
        agent_storage=of_agent,
        preferences=taken,
        engine_ports=capabilities.api_ports,
        folder_links=sandbox_spec.folder_links(settings, agent, given),
        file_links=sandbox_spec.file_links(settings, agent),
        key_values=key_values,
        services=services,
        engine=engine,
        engine_images=images,
        unenforced=[
            f"limits.{limit} cannot hold on this engine; `sandgate doctor` says why"
            for limit in (*capabilities.unenforced, *capabilities.cannot_set)
            if ("limits", limit) in loaded.layer
        ],
        rescue=request.rescue,
        verbose=logs.is_listened_to(),
    )
