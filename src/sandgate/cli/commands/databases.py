"""db: task databases."""

from __future__ import annotations

import sys
import time
from typing import Annotated

import typer

from sandgate.base.errors import UsageError
from sandgate.base.text import count
from sandgate.base.units import show_duration
from sandgate.cli import output
from sandgate.cli.command import CommandGroup
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import console, say
from sandgate.operations.access import databases
from sandgate.services.postgres.query import DEFAULT_ROWS
from sandgate.services.postgres.registry import Database
from sandgate.services.postgres.tasks import TaskDatabases

Name = Annotated[str, typer.Argument(help="From `sandgate db ls`.")]
Task = Annotated[str, typer.Option(help="What it is for.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Repeatable.")
]
Ttl = Annotated[str | None, typer.Option(metavar="TIME", help="How long it lasts. Default: 4h.")]

db_command = CommandGroup(
    "Task databases on your Postgres.\n\nExample: sandgate db create --task migration"
)


def _tasks(workspace: str | None) -> TaskDatabases:
    here = context()
    return databases.of_workspace(here, here.workspace(workspace))


def _labels(pairs: list[str] | None) -> dict[str, str]:
    labels = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise UsageError(f"cannot use the label '{pair}'", "write KEY=VALUE")
        labels[key] = value
    return labels


def _show_new(database: Database, *, as_json: bool) -> None:
    if as_json:
        output.show_json(database.public())
        return
    lifetime = show_duration(database.expires - database.created + 0.5)
    say(f"Made {database.name}, for {lifetime}. Inside the sandbox it is at:")
    print(database.env["DATABASE_URL"])


def _show_dropped(names: list[str], *, as_json: bool) -> None:
    if as_json:
        output.show_json({"deleted": names})
    say(f"Dropped {count(len(names), 'database')}.")


def _row(database: Database) -> list[str]:
    labels = " ".join(f"{key}={value}" for key, value in database.labels.items())
    return [database.name, database.task, labels, show_duration(database.expires - time.time())]


@db_command.command("create")
def create(
    task: Task = "",
    labels: Labels = None,
    ttl: Ttl = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Make an empty database, and a role that owns only it.

    Example: sandgate db create --task "add orders" --ttl 1h --json
    """
    _show_new(_tasks(workspace).create(task, _labels(labels), ttl), as_json=as_json)


@db_command.command("clone")
def clone(
    source: Annotated[str, typer.Argument(help="A name under databases.sources.")],
    data: Annotated[bool, typer.Option("--data", help="Rows too, if the settings allow.")] = False,
    task: Task = "",
    labels: Labels = None,
    ttl: Ttl = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a database with a source's schema.

    Example: sandgate db clone dev
    """
    database = _tasks(workspace).clone(source, task, _labels(labels), ttl, data=data)
    _show_new(database, as_json=as_json)


@db_command.command("ls")
def ls(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """List this workspace's databases.

    Example: sandgate db ls
    """
    found = _tasks(workspace).listed()
    if as_json:
        output.show_json([database.public() for database in found])
    elif found:
        output.table(("NAME", "TASK", "LABELS", "LEFT"), map(_row, found))
    else:
        say("This workspace has no databases.")


@db_command.command("sql")
def sql(
    name: Name,
    text: Annotated[str, typer.Argument(metavar="SQL", help="Or - for stdin.")],
    max_rows: Annotated[int, typer.Option(help="At most 1,000.")] = DEFAULT_ROWS,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Run SQL as the database's own role, bounded in rows, bytes and time.

    Example: sandgate db sql NAME "select count(*) from orders"
    """
    answer = _tasks(workspace).sql(name, sys.stdin.read() if text == "-" else text, max_rows)
    if as_json:
        output.show_json(answer)
        return
    if answer["columns"]:
        output.table(answer["columns"], answer["rows"])
    else:
        say(answer["status"])
    if answer["truncated"]:
        console.warn(answer["truncated"])


@db_command.command("schema")
def schema(name: Name, workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """List a database's tables and columns.

    Example: sandgate db schema NAME --json
    """
    answer = _tasks(workspace).schema(name)
    if as_json:
        output.show_json(answer)
        return
    rows = []
    for table in answer["tables"]:
        for column in table["columns"]:
            null = "" if column["nullable"] else "not null"
            rows.append([table["name"], column["name"], column["type"], null, column["default"]])
    output.table(("TABLE", "COLUMN", "TYPE", "NULL", "DEFAULT"), rows)
    if answer["truncated"]:
        console.warn(answer["truncated"])


@db_command.command("url")
def url(
    name: Name,
    host: Annotated[bool, typer.Option("--host", help="The URL for use on this machine.")] = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Print a database's URL, for use inside.

    Example: psql "$(sandgate db url NAME --host)"
    """
    found = databases.url(_tasks(workspace), name, for_host=host)
    if as_json:
        output.show_json({"name": name, "url": found})
    else:
        print(found)


@db_command.command("rm")
def rm(name: Name, workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Drop a database and its role.

    Example: sandgate db rm NAME
    """
    tasks = _tasks(workspace)
    _show_dropped(tasks.drop([tasks.get(name)]), as_json=as_json)


@db_command.command("gc")
def gc(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Drop every workspace's expired databases.

    Example: sandgate db gc
    """
    here = context()
    _show_dropped(databases.drop_expired(here, here.workspace(workspace)), as_json=as_json)


@db_command.command("mcp")
def mcp(workspace: WorkspaceOption = None) -> None:
    """Serve this workspace's database tools on stdio, for an MCP client on the host.

    Example: claude mcp add sandgate -- sandgate db mcp
    """
    databases.serve_tools(_tasks(workspace))
