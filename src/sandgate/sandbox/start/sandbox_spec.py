"""Describes a sandbox to the engine: its volumes, mounts, links, services and limits. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import structs

from sandgate.agents import registry
from sandgate.agents.base import Agent
from sandgate.backends.capabilities import Capabilities
from sandgate.backends.spec import (
    OWNER_LABEL,
    SANDBOX_LABEL,
    WORKSPACE_LABEL,
    Bind,
    EngineSpec,
    SandboxSpec,
    ServiceSpec,
    Volume,
    addon_volume,
)
from sandgate.base.container_paths import (
    AGENT_VOLUME,
    ENGINE_DATA,
    ENGINE_SOCKETS,
    FILES,
    FOR_SERVICES,
    HOME,
    MANAGED,
    MOUNTS,
    OWN,
    PROGRAMS,
    RUNTIME_PYTHON,
    TEMPORARY,
    WORKSPACES,
)
from sandgate.base.paths import digest
from sandgate.config.schema import Mount, Settings
from sandgate.images.addons import Addon
from sandgate.sandbox.profiles.volumes import AgentStorage
from sandgate.services import inner_engine
from sandgate.services.throwaway import PlannedService
from sandgate.workspace.model import Workspace

# No other sandbox has these folders. Unix sockets can be made only in them, so that no socket joins
# two sandboxes: a descriptor sent through such a socket would open one sandbox's files to the
# other.
_PRIVATE = (WORKSPACES, HOME, *TEMPORARY, "/dev/shm", "/run")
# The relay runs Python under another name, so that an agent's `pkill python` misses it.
RELAY = (f"{OWN}/sandgate-relay", "-IS", "-Xutf8", f"{PROGRAMS}/relay")


def workspace_labels(ws: Workspace) -> dict[str, str]:
    return {OWNER_LABEL: ws.home.owner, WORKSPACE_LABEL: ws.slug}


def confiner(owner: str, image: str) -> Volume:
    """The volume that brings the `confine` program to the services' containers.

    The engine fills it from the sandbox's image.
    """
    name = f"sandgate-addon-confine-{digest(image, 16)}"
    return addon_volume(owner, "confine", name, FOR_SERVICES)


def _managed_settings(ws: Workspace, image: str) -> Volume:
    """A read-only volume for agents' managed settings, which the engine fills from the image.

    Some agents obey only files that root owns, and a sandbox whose user is root could write those.
    """
    name = f"sandgate-{ws.home.owner}-managed-{digest(image, 8)}-{ws.slug}"
    return Volume(name, MANAGED, workspace_labels(ws))


def _volumes(ws: Workspace) -> list[Volume]:
    owner, labels = ws.home.owner, workspace_labels(ws)
    return [
        Volume(f"sandgate-{owner}-home-{ws.slug}", HOME, labels),
        Volume(f"sandgate-{owner}-tree-{ws.slug}", WORKSPACES, labels),
    ]


def _mount_points(mounts: Sequence[Mount]) -> dict[str, str]:
    """Where each mount is really mounted, by the target that the user asked for.

    A target in a private folder is mounted elsewhere and reached through a link, since a socket
    could otherwise be made in a folder that other sandboxes may mount too.
    """
    private = tuple(f"{folder}/" for folder in _PRIVATE)
    points = {}
    for number, mount in enumerate(mounts):
        is_private = mount.target.startswith(private)
        points[mount.target] = f"{MOUNTS}/{number}" if is_private else mount.target
    return points


def _binds(mounts: Sequence[Mount]) -> list[Bind]:
    points = _mount_points(mounts)
    return [Bind(mount.source, points[mount.target], mount.writable) for mount in mounts]


def folder_links(
    settings: Settings, agent: Agent | None, mounts: Sequence[Mount]
) -> dict[str, str | None]:
    """The target of each link to a folder. None removes a link left by an earlier sandbox."""
    links: dict[str, str | None] = {}
    for known in registry.known(settings).values():
        links |= {f"{HOME}/{folder}": None for folder in known.state}
    if agent:
        links |= {f"{HOME}/{folder}": f"{AGENT_VOLUME}/{folder}" for folder in agent.state}
    links |= {target: point for target, point in _mount_points(mounts).items() if target != point}
    return links


def repository_links(ws: Workspace) -> dict[str, str | None]:
    """With these, `../NAME` leads from one repository to another, as it does on the host."""
    every = ws.repositories()
    return {f"{WORKSPACES}/{each.original.name}": each.inside for each in every if every[1:]}


def file_links(settings: Settings, agent: Agent | None) -> dict[str, str | None]:
    links: dict[str, str | None] = {}
    for known in registry.known(settings).values():
        links |= {f"{HOME}/{path}": None for path in known.home_links}
    for present in registry.to_set_up(settings, agent):
        links |= {f"{HOME}/{path}": target for path, target in present.home_links.items()}
    return links


def _service(planned: PlannedService, sandbox: SandboxSpec) -> ServiceSpec:
    memory = planned.memory if sandbox.limits.memory else None
    return ServiceSpec(
        name=planned.name,
        image=planned.service.image,
        command=planned.command,
        variables=planned.env,
        labels=sandbox.labels,
        limits=structs.replace(sandbox.limits, memory=memory),
        confiner=confiner(sandbox.labels[OWNER_LABEL], sandbox.image),
        platform=planned.service.platform,
    )


def make(
    ws: Workspace,
    settings: Settings,
    capabilities: Capabilities,
    *,
    name: str,
    image: str,
    of_agent: AgentStorage | None,
    variables: Mapping[str, str],
    mounts: Sequence[Mount],
    addons: Sequence[Addon] = (),
    services: Sequence[PlannedService] = (),
    lower_only: bool = False,
) -> SandboxSpec:
    owner, sockets = ws.home.owner, [ENGINE_SOCKETS] if settings.containers.enabled else []
    read_only = [addon_volume(owner, each.name, each.volume, each.folder) for each in addons]
    read_only += [confiner(owner, image)] if settings.services else []
    read_only += [of_agent.volumes.store] if of_agent and of_agent.has_store else []
    user = inner_engine.user_for(settings, capabilities.user)
    read_only += [_managed_settings(ws, image)] if user[0] == 0 else []
    spec = SandboxSpec(
        name=name,
        image=image,
        command=(f"{PROGRAMS}/confine", *_PRIVATE, *sockets, "--", *RELAY),
        user=user,
        variables=variables,
        labels=workspace_labels(ws) | {SANDBOX_LABEL: name},
        binds=tuple(_binds(mounts)),
        volumes=(*_volumes(ws), *([of_agent.own] if of_agent else [])),
        addons=tuple(read_only),
        temporary_folders=(*TEMPORARY, *sockets),
        memory_folders=(FILES,),
        local_names=tuple(settings.services),
        limits=capabilities.effective_limits(settings.limits, lower_only=lower_only),
        runtime=settings.runtime,
    )
    return structs.replace(spec, services=tuple(_service(each, spec) for each in services))


def engine_beside(ws: Workspace, sandbox: SandboxSpec, image: str) -> EngineSpec:
    data = f"sandgate-{ws.home.owner}-engine-{ws.slug}"
    return EngineSpec(
        image=image,
        command=(RUNTIME_PYTHON, "-Es", f"{PROGRAMS}/engine/start.py", *map(str, sandbox.user)),
        user=sandbox.user,
        labels=sandbox.labels,
        limits=sandbox.limits,
        data=Volume(data, ENGINE_DATA, workspace_labels(ws)),
        shared_folders=(WORKSPACES, HOME, *sandbox.temporary_folders),
    )
