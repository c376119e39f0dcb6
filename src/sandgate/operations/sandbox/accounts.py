"""What lives in an agent's volume: its login, and the user's own set-up for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from sandgate.agents import personal, registry
from sandgate.agents.personal import Found
from sandgate.backends.registry import backend_for
from sandgate.container_paths import AGENT_VOLUME
from sandgate.credentials import keys
from sandgate.errors import EngineRefusal, SandboxError, SandgateError, UsageError
from sandgate.launcher import access, entry, files
from sandgate.launcher.start.sandbox_spec import agent_volume
from sandgate.operations.context import Context
from sandgate.operations.sandbox.commands import Finished, run_to_end
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.protocol.control import OpenCallback
from sandgate.workspace import lookup


def login(
    context: Context, name: str, workspace: str | None, extra: Sequence[str], *, device: bool
) -> Finished:
    loaded, reporter = context.settings(), context.reporter
    agent = registry.get(loaded.settings, name)
    if not agent.login:
        raise UsageError(f"{name} has no login command", f"set agents.{name}.login")
    if agent.login_note:
        reporter.note(agent.login_note)
    ws = find_or_make(context, workspace)
    brokered = keys.named(ws.home, loaded.settings).keys() & set(agent.keys)
    if brokered:
        key = min(brokered)
        reporter.note(
            f"{name} uses the key '{key}' and not a login, until `sandgate secret rm {key}`"
        )
    with entry.enter(ws, reporter, agent.name, loaded=loaded) as session:
        if agent.callback and not device:
            try:
                session.ask(OpenCallback(agent.callback))
            except SandboxError:
                reporter.note(f"port {agent.callback} is busy on this machine, so this uses a code")
                device = True
        reporter.tell(f"Logging {name} in, for the profile '{loaded.settings.profile}'.")
        command = agent.device_login if device and agent.device_login else agent.login
        return run_to_end(session, [*command, *extra], agent.login_env)


class Deleted(Struct):
    agent: str
    profile: str
    anything: bool


def logout(context: Context, name: str, workspace: str | None) -> Deleted:
    loaded = context.settings()
    agent = registry.get(loaded.settings, name)
    if not agent.credentials:
        raise UsageError(f"Sandgate does not know where {name} keeps its login", "use --purge")
    ws = find_or_make(context, workspace)
    with entry.enter(ws, context.reporter, agent.name, loaded=loaded) as session:
        paths = [f"{AGENT_VOLUME}/{file}" for file in agent.credentials]
        result = session.control.run(["rm", "-fv", *paths])
    if result.code:
        raise SandgateError(f"cannot delete the login: {result.message}", "use --purge")
    labels = agent_volume(ws.home.owner, agent.name, loaded.settings.profile).labels
    if len(backend_for(ws.home, ws).list("volume", labels)) > 1:
        others = "without" if loaded.settings.containers.enabled else "with"
        context.reporter.warn(
            f"projects {others} `containers.enabled` have a login of their own, which stays;"
            " log out in one of those too, or use --purge"
        )
    return Deleted(agent.name, loaded.settings.profile, anything=bool(result.out))


def purge(context: Context, name: str, workspace: str | None) -> Deleted:
    """Deletes the agent's whole volume, and the one that sandboxes with an inner engine have."""
    home, settings = context.home, context.settings().settings
    agent = registry.get(settings, name)
    volume = agent_volume(home.owner, agent.name, settings.profile)
    backend = backend_for(home, context.optional_workspace(workspace), settings)
    if not backend.probe().shares_volumes:
        raise UsageError(
            "`logout --purge` cannot work on a cluster, where each workspace has its own logins",
            "`sandgate recreate` empties one workspace's, and `logout` alone deletes its login",
        )
    for ws in lookup.every(home):
        access.settle(ws)
    present = backend.list("volume", volume.labels)
    try:
        for found in present:
            backend.remove(found)
    except EngineRefusal:
        raise SandgateError(
            f"a sandbox is using {name}'s volume", "run `sandgate stop --all`"
        ) from None
    return Deleted(agent.name, settings.profile, anything=bool(present))


def import_setup(
    context: Context, name: str, workspace: str | None, confirm: Callable[[Found], None]
) -> Found:
    """`confirm` is shown the files first, and may raise to keep them out."""
    loaded = context.settings()
    agent = registry.get(loaded.settings, name)
    found = personal.find(agent)
    confirm(found)
    if found.files:
        ws = find_or_make(context, workspace)
        with entry.enter(ws, context.reporter, agent.name, loaded=loaded) as session:
            files.send(session.control, AGENT_VOLUME, found.files)
    return found
