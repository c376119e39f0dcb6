"""Checks the settings, gets the images and keys, and makes the supervisor's plan."""

from __future__ import annotations

import os

from msgspec import structs

from sandgate.agents import environment, registry
from sandgate.backends.base import Image
from sandgate.backends.capabilities import Capabilities
from sandgate.base import storage
from sandgate.base.report import Reporter
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import holding
from sandgate.config.variables import fill
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import rules
from sandgate.sandbox.protocol.control import Purpose, Start
from sandgate.sandbox.start import agent_storage, mounts, preflight, sandbox_spec
from sandgate.sandbox.start.facts import StartFacts, start_facts
from sandgate.sandbox.start.installing import Installer, InstallMode
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.start.requester import ClientReporter
from sandgate.services import inner_engine, throwaway
from sandgate.workspace import preferences
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.settings import settings_for

_INSTALL_MODES = {Purpose.SHELL: InstallMode.BEST_EFFORT, Purpose.LOOK: InstallMode.IMAGE_ONLY}


def _record_facts(ws: Workspace, facts: StartFacts, reporter: Reporter) -> None:
    before = start_facts(ws)
    for note in facts.notes:
        if note not in before.notes:
            reporter.note(note)
    if facts != before:
        storage.write(ws.paths.start_facts, facts)


def _warn_of_unenforced_limits(
    capabilities: Capabilities, loaded: LoadedSettings, reporter: Reporter
) -> None:
    if capabilities.unenforced:
        reporter.warn(
            f"this engine cannot enforce the limits on {', '.join(capabilities.unenforced)};"
            " `sandgate doctor` says why"
        )
    for limit in capabilities.cannot_set:
        if ("limits", limit) in loaded.layer:
            reporter.warn(f"limits.{limit} cannot be set on {capabilities.product}")


def _with_its_label(ws: Workspace, loaded: LoadedSettings, image: Image) -> tuple[Image, str]:
    """The image with the variables that its dev container label sets, and the label's commands.

    Nothing else is taken from the label, since the user has not been shown it.
    """
    if not (loaded.devcontainer and loaded.project and image.devcontainer_label):
        return image, ""
    from sandgate.config.devcontainer import reader  # Few projects need its parser.

    entries = reader.read_label(image.devcontainer_label, loaded.devcontainer.path, loaded.project)
    found = dict(image.variables)
    for name, text in (pair for entry in entries for pair in entry.env.items()):
        found[name] = fill(text, found | {"SANDGATE_WORKSPACE": ws.inside}, {}).text
    setup = "".join(f"{entry.setup}\n" for entry in entries if entry.setup)
    return structs.replace(image, variables=found), setup


def make_plan(ws: Workspace, request: Start, command: ClientReporter) -> StartPlan:
    """Do all of a start that comes before the container. Building an image may take minutes."""
    loaded, purpose = settings_for(ws), request.purpose
    settings = loaded.settings
    agent = registry.get(settings, request.agent) if request.agent else None

    # Whatever can refuse the start comes before whatever is slow.
    if purpose is not Purpose.LOOK:
        holding.require_matching(settings)
    backend = preflight.reach_engine(ws, settings, command)
    if purpose is not Purpose.LOOK:  # A sandbox for `Purpose.LOOK` gets no inner engine.
        backend.refuse_unsupported(settings)
        inner_engine.check(settings)
    capabilities = backend.probe()
    preflight.restore_clone(ws, command)
    preflight.apply_new_hide(ws.reread(), settings, purpose, command)
    ws = preflight.ready_members(ws.reread(), settings, purpose, command)
    original = Original.of(ws)
    checked_mounts = mounts.checked(ws, settings, backend.endpoint, original.common)
    services = throwaway.plan(settings, rules.gather(ws, loaded, (), ()).forwards)
    throwaway.check_seeds(services, ws.original)
    key_values = preflight.read_keys(ws, settings, agent, command)

    # The image, the tools and the agent.
    folder = request.place.folder(settings.start_in)
    is_built_in = agent and agent is registry.BUILT_IN.get(agent.name)
    addon = agent.name if agent and is_built_in and purpose is not Purpose.LOOK else None
    mode = _INSTALL_MODES.get(purpose, InstallMode.NORMAL)
    installer = Installer(ws.home, backend, command, mode, next_agent=addon)
    installed = installer.image_and_tools(loaded, folder)
    recipe, image, toolbox = installed.recipe, installed.image, installed.toolbox
    image, image_setup = _with_its_label(ws, loaded, image)
    if addon:
        installer.agent(recipe, addon)
    _warn_of_unenforced_limits(capabilities, loaded, command)
    given_addons = [*toolbox.addons, *([recipe.agents[addon]] if addon else [])]
    if agent and agent.adapter and purpose is Purpose.EDITOR:
        installer.adapters(recipe)
        given_addons.append(recipe.adapters)
    delivered = backend.publish_image(ws.home, image, given_addons, command)
    if not ws.engine or (ws.engine.cluster and ws.engine != backend.endpoint):
        ws = ws.save(engine=backend.endpoint)
    for member in ws.read_members():
        if member.engine != ws.engine:
            member.save(engine=ws.engine)
    if purpose is not Purpose.LOOK:
        sources, ports = [*image.sources, *toolbox.sources], list(capabilities.api_ports)
        _record_facts(ws, StartFacts(image.tag, sources, ports, folder, installed.notes), command)

    # The container.
    service_variables = throwaway.exported(services)
    user_preferences = preferences.of(original)
    variables = environment.for_sandbox(
        ws,
        # The files of `env_file` are left out here: a push can bring the agent's changes into them,
        # and the container's variables also reach the relay.
        structs.replace(loaded, settings=structs.replace(settings, env_file=())),
        agent,
        keys.all_keys(ws.home, settings, settings_only=ws.scratch),
        inherited=image.variables | service_variables,
        preferences=user_preferences,
        instructions="",
        # No value from the host goes into the container's spec. Commands get those values later.
        host={},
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
        mounts=checked_mounts,
        addons=[*recipe.agents.values(), recipe.adapters, *toolbox.addons],
        services=services,
        lower_only=loaded.has_untrusted_memory_limit,
    )
    engine, images = None, {}
    if recipe.engine and toolbox.docker_client:
        engine = sandbox_spec.engine_beside(ws, spec, recipe.engine.tag)
        images = installer.images_for_engine(settings.containers.images)
    return StartPlan(
        ws=ws,
        loaded=loaded,
        backend=backend,
        spec=spec,
        recipe=recipe,
        image=image,
        image_setup=image_setup,
        toolbox=toolbox,
        agent=agent,
        agent_storage=of_agent,
        preferences=user_preferences,
        engine_ports=capabilities.api_ports,
        folder_links=sandbox_spec.folder_links(settings, agent, checked_mounts)
        | sandbox_spec.repository_links(ws),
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
        purpose=purpose,
    )
