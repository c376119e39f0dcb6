"""Task databases, for the user on the host."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from sandgate.operations.context import Context
from sandgate.operations.running.commands import Finished, Invocation, enter_for, run_to_end
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.sandbox.protocol.control import DropAtEnd
from sandgate.services.postgres.tasks import TaskDatabases
from sandgate.workspace.model import Workspace


def _tasks(context: Context, ws: Workspace) -> TaskDatabases:
    return TaskDatabases(ws, context.settings_for(ws).settings)


def drop_expired(context: Context, ws: Workspace) -> list[str]:
    """Drop the expired task databases of every workspace, not only those of `ws`."""
    return _tasks(context, ws).expire(everyones=True)


def of_workspace(context: Context, ws: Workspace) -> TaskDatabases:
    """The workspace's task databases. Expired ones are dropped first, since no daemon does that."""
    tasks = _tasks(context, ws)
    tasks.expire(everyones=True)
    return tasks


def url(tasks: TaskDatabases, name: str, *, for_host: bool) -> str:
    database = tasks.get(name)
    if not for_host:
        return database.env["DATABASE_URL"]
    location = urlencode(tasks.server.location, quote_via=quote)
    return f"postgresql://{name}:{database.password}@/{name}?{location}"


def execute_with_database(context: Context, name: str | None, call: Invocation) -> Finished:
    ws = find_or_make(context, name)
    tasks = of_workspace(context, ws)
    with enter_for(context, ws, call) as session:
        database = tasks.create("exec")
        try:
            session.ask(DropAtEnd(database.name))
            return run_to_end(session, call.argv, {**call.variables, **database.env})
        finally:
            tasks.drop([database])


def serve_tools(tasks: TaskDatabases) -> None:
    """Serve the database tools over MCP on stdin and stdout, until the client leaves."""
    from sandgate.services.postgres.tools import make_server  # The MCP library is slow to load.

    make_server(lambda: tasks).run("stdio")
