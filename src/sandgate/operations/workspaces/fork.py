"""Makes a new workspace from another's present state."""

from __future__ import annotations

from msgspec import Struct

from sandgate.agents import conversations, registry
from sandgate.backends.registry import backend_for
from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.config.loaded import LoadedSettings
from sandgate.gateway.policy import exceptions
from sandgate.operations import scratch
from sandgate.operations.context import Context
from sandgate.sandbox.client import entry, locking, visits
from sandgate.sandbox.place import Place
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.control import Purpose
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.services.postgres import registry as databases
from sandgate.workspace import lookup
from sandgate.workspace.lifecycle import create, members
from sandgate.workspace.lifecycle.create import NewWorkspace
from sandgate.workspace.lifecycle.fork import populate_from
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.original import Original
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync


class Forked(Struct):
    ws: Workspace
    databases: dict[str, str]  # The name of the copy, for each of the source's task databases.
    conversation: str | None  # The agent whose conversation was copied, if one was.


def _name_taken(name: str) -> SandgateError:
    return SandgateError(f"the workspace '{name}' already exists", "choose another name")


def _recipe(source: Workspace, name: str, reporter: Reporter, filled: list[str]) -> NewWorkspace:
    """The source's slug is added to `filled` if the recipe is used."""

    def populate(repo: AgentRepo) -> str:
        filled.append(source.slug)
        exceptions.copy(source.paths.network_exceptions, repo.ws.paths.network_exceptions)
        with naming(source), locking.locked(source, reporter) as running:
            return populate_from(sync(source, running, thorough=True), repo, reporter)

    return NewWorkspace(name, populate=populate, fork_of=source)


def _copy_workspace(
    context: Context, source: Workspace, name: str, loaded: LoadedSettings
) -> Workspace:
    reporter, filled = context.reporter, list[str]()
    recipe = _recipe(source, name, reporter, filled)
    ws = create.create(context.home, Original.of(source), loaded.settings, recipe, reporter)
    if not filled:  # Another command made a workspace of this name first.
        raise _name_taken(name)
    with locking.locked(ws, reporter):
        return ws.save(engine=source.engine)


def _copy_members(context: Context, source: Workspace, ws: Workspace) -> Workspace:
    reporter = context.reporter
    with locking.start_lock(ws):
        for member in source.read_members():
            recipe = _recipe(member, members.name_for(ws, member.original), reporter, [])
            members.make(
                ws, Original.of(member), context.settings_for(member).settings, recipe, reporter
            )
    return ws.reread()


def _copy_databases(source: Workspace, ws: Workspace, loaded: LoadedSettings) -> dict[str, str]:
    if all(found.expired for found in databases.of_workspace(ws.home, source.slug).values()):
        return {}
    from sandgate.services.postgres.tasks import (
        TaskDatabases,  # The database driver is slow to load.
    )

    fork_tasks, source_tasks = (
        TaskDatabases(ws, loaded.settings),
        TaskDatabases(source, loaded.settings),
    )
    return {database.name: fork_tasks.fork(database).name for database in source_tasks.listed()}


def _copy_conversation(
    context: Context, source: Workspace, ws: Workspace, run: AgentRun, loaded: LoadedSettings
) -> None:
    """Copy the conversation of the source's latest run, so that the fork can continue it.

    The copying runs in the fork's sandbox, which mounts the same agent volume as the source's.
    """
    agent = registry.get(loaded.settings, run.agent)
    argv = agent.fork_conversation(conversations.Move(source.inside, ws.inside, run.folder))
    if not argv:
        raise SandgateError("Sandgate does not know where that agent keeps one")
    if not backend_for(ws.home, ws, loaded.settings).probe().shares_volumes:
        raise SandgateError("on a cluster, no two workspaces share an agent's volume")
    place = Place(run.folder, here=True)
    with entry.enter(
        ws, context.reporter, agent=agent.name, place=place, purpose=Purpose.FILES
    ) as session:
        result = session.control.run(argv, as_user=True, limit=1 << 20)
        session.leave()
    if result.code == conversations.NONE_FOUND:
        raise SandgateError("it has saved none")
    if result.code:
        raise SandgateError(result.message.rpartition("\n")[2])
    storage.write(ws.paths.inherited_run, run)


def fork(context: Context, source: Workspace, name: str) -> Forked:
    lookup.check_name(name)
    if lookup.find(context.home, source.original, name):
        raise _name_taken(name)
    loaded = context.settings_for(source)
    for each in source.repositories():
        visits.fetch_unsynced(each, context.reporter)
    ws = _copy_workspace(context, source, name, loaded)
    try:
        ws = _copy_members(context, source, ws)
        forked = Forked(ws, _copy_databases(source, ws, loaded), None)
    except BaseException:  # A fork that lacks a part must not stay: it would look complete.
        scratch.discard(ws)
        raise
    run = runs.resumable(source.paths)
    if run:
        try:
            _copy_conversation(context, source, ws, run, loaded)
            forked.conversation = run.agent
        except SandgateError as error:
            context.reporter.warn(f"the fork lacks {run.agent}'s conversation: {error.cause}")
    return forked
