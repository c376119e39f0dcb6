"""`login`, `logout` and the import of the user's own set-up for an agent.

The projects of one profile share both the login and that set-up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, structs

from sandgate.agents import models, personal, registry
from sandgate.agents.base import Agent
from sandgate.agents.personal import Found
from sandgate.backends.base import Backend
from sandgate.backends.registry import backend_for
from sandgate.backends.spec import Volume
from sandgate.base import logs
from sandgate.base.container_paths import AGENT_VOLUME
from sandgate.base.errors import EngineRefusal, SandboxError, SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Containers
from sandgate.gateway.credentials import keys
from sandgate.images.project import blueprint_for
from sandgate.operations import scratch
from sandgate.operations.context import Context
from sandgate.operations.running.commands import Finished, run_to_end
from sandgate.operations.running.model_choice import require_permitted
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.sandbox import files
from sandgate.sandbox.client import entry, locking
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.profiles import keeper
from sandgate.sandbox.profiles.keeper import Keeper
from sandgate.sandbox.profiles.volumes import AgentVolumes
from sandgate.sandbox.protocol.control import OpenCallback
from sandgate.sandbox.start import agent_storage
from sandgate.workspace import lookup
from sandgate.workspace.original import Original


def _backend(context: Context, workspace: str | None, loaded: LoadedSettings) -> Backend:
    return backend_for(context.home, context.optional_workspace(workspace), loaded.settings)


def _keeper(context: Context, backend: Backend, loaded: LoadedSettings, agent: Agent) -> Keeper:
    home = context.home
    recipe = blueprint_for(home, loaded, backend.probe().user, "").recipe
    backend.ensure_image(home, recipe, context.reporter)
    volumes = AgentVolumes(home.owner, agent.name, loaded.settings.profile)
    return Keeper(backend, recipe.installer.tag, agent, volumes)


def _tell_running_sandboxes(home: Home, agent: Agent) -> None:
    """Have the agent's running sandboxes read the profile's store now, not at their next look."""
    for ws in lookup.every(home):
        with logs.ignoring(SandgateError):
            running = Control.of(ws)
            info = running.describe() if running else None
            if running and info and info.agent == agent.name:
                running.run(keeper.follower_command(agent, once=True))


def _run_login(
    session: Session, agent: Agent, extra: Sequence[str], reporter: Reporter, *, device: bool
) -> Finished:
    if agent.callback and not device:
        try:
            session.ask(OpenCallback(agent.callback))
        except SandboxError:
            reporter.note(f"port {agent.callback} is busy on this machine, so this uses a code")
            device = True
    command = agent.device_login if device and agent.device_login else agent.login
    return run_to_end(session, [*command, *extra], agent.login_env)


@contextmanager
def _clean_sandbox(
    context: Context, workspace: str | None, loaded: LoadedSettings, agent: Agent
) -> Iterator[tuple[Session, Volume]]:
    """Enter a scratch sandbox with a new agent volume. Yields the session and that volume.

    No agent has worked in either, so a login that appears in the volume is the user's own.
    """
    like, original = (
        context.optional_workspace(workspace),
        Original(context.project or context.folder),
    )
    require_permitted(context.home, loaded.settings, keys.LOGIN, "")
    # If the settings define the agent, its login command may be a file in the project.
    tip = original.git.resolve("HEAD") if agent.name in loaded.settings.agents else None
    minimal = scratch.settings_for_check(loaded).settings
    minimal = structs.replace(
        minimal,
        setup="",
        on_start="",
        services={},
        start_in="root",
        containers=Containers(),
        provider=keys.LOGIN if minimal.provider == keys.LOGIN else None,
    )
    backend = _backend(context, workspace, loaded)
    with (
        scratch.profile(backend, context.home, loaded.changed_to(minimal)) as temporary,
        scratch.workspace(context.home, like, original, tip, temporary) as ws,
        entry.enter(ws, context.reporter, agent=agent.name) as session,
    ):
        yield session, agent_storage.choose(ws, temporary.settings, agent, backend).own


def names_mcp_server(context: Context, name: str) -> bool:
    """A server may be named after an agent. The name then means the agent, unless it has `oauth`."""
    settings = context.settings().settings
    server = settings.mcp.get(name)
    return bool(server and (server.oauth or name not in registry.known(settings)))


def login(
    context: Context, name: str, workspace: str | None, extra: Sequence[str], *, device: bool
) -> Finished:
    loaded, reporter = context.settings(), context.reporter
    agent = registry.get(loaded.settings, name)
    if not agent.login:
        raise UsageError(f"{name} has no login command", f"set agents.{name}.login")
    if agent.login_note:
        reporter.note(agent.login_note)
    named = keys.all_keys(context.home, loaded.settings)
    if key := models.choose_if_possible(agent, named, loaded.settings).key:
        reporter.note(
            f"{name} uses the key '{key.name}' and not a login, until `sandgate secret rm"
            f" {key.name}`, unless you start it with `--provider login`"
        )
    backend = _backend(context, workspace, loaded)
    reporter.tell(f"Logging {name} in, for the profile '{loaded.settings.profile}'.")
    # The login cannot be shared, so it is made in one workspace and stays there.
    if not backend.probe().shares_volumes or not agent.state:
        with entry.enter(find_or_make(context, workspace), reporter, agent=name) as session:
            return _run_login(session, agent, extra, reporter, device=device)
    with _clean_sandbox(context, workspace, loaded, agent) as (session, volume):
        finished = _run_login(session, agent, extra, reporter, device=device)
        # Without known login files, only the exit code tells whether the login worked.
        if finished.exit_code and not agent.credentials:
            return finished
        shared = _keeper(context, backend, loaded, agent).share_login(volume)
    _tell_running_sandboxes(context.home, agent)
    if shared.left_out:
        raise SandgateError(
            f"a login that names a program or a host is not shared: {list_briefly(shared.left_out)}",
            f"make that one in each project that needs it, after `agent-start {name}`",
        )
    if not shared.changed and not finished.exit_code:
        reporter.note(f"{name} made no new login, so nothing has changed")
    return finished


class Deleted(Struct):
    agent: str
    profile: str
    anything: bool


def logout(context: Context, name: str, workspace: str | None) -> Deleted:
    loaded = context.settings()
    agent = registry.get(loaded.settings, name)
    if not agent.credentials:
        raise UsageError(f"Sandgate does not know where {name} keeps its login", "use --purge")
    backend = _backend(context, workspace, loaded)
    if backend.probe().shares_volumes:
        found = _keeper(context, backend, loaded, agent).log_out()
        return Deleted(agent.name, loaded.settings.profile, anything=found)
    ws = find_or_make(context, workspace)
    with entry.enter(ws, context.reporter, agent=agent.name) as session:
        result = session.control.run(keeper.erase_command(agent))
    if result.code:
        raise SandgateError(f"cannot delete the login: {result.message}", "use `sandgate recreate`")
    return Deleted(agent.name, loaded.settings.profile, anything=bool(result.out))


def purge(context: Context, name: str, workspace: str | None) -> Deleted:
    """Deletes the profile's store, and the agent's volume of each project."""
    home, settings = context.home, context.settings().settings
    agent = registry.get(settings, name)
    volumes = AgentVolumes(home.owner, agent.name, settings.profile)
    backend = backend_for(home, context.optional_workspace(workspace), settings)
    if not backend.probe().shares_volumes:
        raise UsageError(
            "`logout --purge` cannot work on a cluster, where each workspace has its own logins",
            "`sandgate recreate` empties one workspace's, and `logout` alone deletes its login",
        )
    for ws in lookup.every(home):
        locking.wait_until_settled(ws)
    present = backend.list("volume", volumes.labels)
    in_use = SandgateError(f"a sandbox is using {name}'s volume", "run `sandgate stop --all`")
    if any(found.in_use for found in present):
        raise in_use
    try:
        for found in present:
            backend.remove(found)
    except EngineRefusal:
        raise in_use from None
    return Deleted(agent.name, settings.profile, anything=bool(present))


def import_setup(
    context: Context, name: str, workspace: str | None, confirm: Callable[[Found], None]
) -> Found:
    """Copy the user's own set-up for an agent from the host, for sandboxes to use.

    `confirm` is shown the files first, and may raise to keep them out.
    """
    loaded = context.settings()
    agent = registry.get(loaded.settings, name)
    found = personal.find(agent)
    confirm(found)
    if not found.files:
        return found
    backend = _backend(context, workspace, loaded)
    if backend.probe().shares_volumes:
        _keeper(context, backend, loaded, agent).share_files(found.files)
        _tell_running_sandboxes(context.home, agent)
    else:
        ws = find_or_make(context, workspace)
        with entry.enter(ws, context.reporter, agent=agent.name) as session:
            files.send(session.control, AGENT_VOLUME, found.files)
    return found
