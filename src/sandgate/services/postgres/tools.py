"""The task databases as MCP tools. The workspace is fixed when the server is made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from sandgate import __version__
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.services.postgres.query import DEFAULT_ROWS
from sandgate.services.postgres.tasks import TaskDatabases

Labels = dict[str, str] | None


def make_server(current: Callable[[], TaskDatabases]) -> MCPServer:
    server = MCPServer(
        "sandgate",
        version=__version__,
        instructions="Disposable Postgres databases for this workspace. Make one per task.",
        log_level="CRITICAL",
    )

    @contextmanager
    def tasks() -> Iterator[TaskDatabases]:
        try:
            yield current()
        except SandgateError as error:
            raise ToolError(error.summary) from None

    @server.tool()
    def create_database(task: str = "", labels: Labels = None, ttl: str | None = None) -> Json:
        """Create an empty database and a role that owns it. `ttl` is like "2h". Returns its URL."""
        with tasks() as own:
            return own.create(task, labels, ttl).public()

    @server.tool()
    def clone_database(
        source: str,
        task: str = "",
        data: bool = False,
        labels: Labels = None,
        ttl: str | None = None,
    ) -> Json:
        """Create a database with the schema of a source that the user named; with `data`, its rows."""
        with tasks() as own:
            return own.clone(source, task, labels, ttl, data=data).public()

    @server.tool()
    def run_sql(name: str, sql: str, max_rows: int = DEFAULT_ROWS) -> Json:
        """Run SQL in a database. Returns the last statement's rows; `truncated` says if cut."""
        with tasks() as own:
            return own.sql(name, sql, max_rows)

    @server.tool()
    def describe_schema(name: str) -> Json:
        """List a database's tables and views, with columns, constraints and indexes."""
        with tasks() as own:
            return own.schema(name)

    @server.tool()
    def list_databases() -> Json:
        """List this workspace's databases, and the sources that can be cloned."""
        with tasks() as own:
            return {
                "databases": [d.public() for d in own.listed()],
                "sources": list(own.options.sources),
            }

    @server.tool()
    def delete_database(name: str) -> Json:
        """Drop a database and its role."""
        with tasks() as own:
            return {"deleted": own.drop([own.get(name)])}

    @server.tool()
    def cleanup_expired() -> Json:
        """Drop this workspace's expired databases."""
        with tasks() as own:
            return {"deleted": own.expire()}

    return server
