"""db: task databases."""

import sys
import time
from typing import Annotated
from urllib.parse import quote, urlencode

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, group
from sandgate.cli.output import console, say
from sandgate.errors import UsageError
from sandgate.services.postgres.query import DEFAULT_ROWS
from sandgate.services.postgres.registry import Database
from sandgate.services.postgres.tasks import Tasks
from sandgate.text import count
from sandgate.units import show_duration

Name = Annotated[str, typer.Argument(help="From `sandgate db ls`.")]
Task = Annotated[str, typer.Option(help="What it is for.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Repeatable.")
]
Ttl = Annotated[str | None, typer.Option(metavar="TIME", help="How long it lasts. Default: 4h.")]

db_command = group(
    "Task databases on your Postgres.\n\nExample: sandgate db create --task migration"
)


def _tasks(name: str | None, *, sweep: bool = True) -> Tasks:
    ws = context.current(name)
    tasks = Tasks(ws, context.settings_for(ws.original).settings)
    if sweep:
        tasks.expire(everyones=True)
    return tasks


def _labels(pairs: list[str] | None) -> dict[str, str]:
    if odd := [pair for pair in pairs or () if pair.find("=") < 1]:
        raise UsageError(f"cannot use the label '{odd[0]}'", "write KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _show_new(database: Database, *, as_json: bool) -> None:
    if as_json:
        return output.show_json(database.public())
    lifetime = show_duration(database.expires - database.created + 0.5)
    say(f"Made {database.name}, for {lifetime}. Inside the sandbox it is at:")
    return print(database.env["DATABASE_URL"])


@db_command.command("create")
def create(
    task: Task = "",
    labels: Labels = None,
    ttl: Ttl = None,
    workspace: Which = None,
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
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Make a database with a source's schema.

    Example: sandgate db clone dev
    """
    _show_new(
        _tasks(workspace).clone(source, task, _labels(labels), ttl, data=data), as_json=as_json
    )


@db_command.command("ls")
def ls(workspace: Which = None, as_json: AsJson = False) -> None:
    """List this workspace's databases.

    Example: sandgate db ls
    """
    found = _tasks(workspace).listed()
    if as_json:
        output.show_json([database.public() for database in found])
    elif found:
        rows = (
            (
                d.name,
                d.task,
                " ".join(map("=".join, d.labels.items())),
                show_duration(d.expires - time.time()),
            )
            for d in found
        )
        output.table(("NAME", "TASK", "LABELS", "LEFT"), rows)
    else:
        say("This workspace has no databases.")


@db_command.command("sql")
def sql(
    name: Name,
    text: Annotated[str, typer.Argument(metavar="SQL", help="Or - for stdin.")],
    max_rows: Annotated[int, typer.Option(help="At most 1,000.")] = DEFAULT_ROWS,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Run SQL as the database's own role, bounded in rows, bytes and time.

    Example: sandgate db sql NAME "select count(*) from orders"
    """
    answer = _tasks(workspace).sql(name, sys.stdin.read() if text == "-" else text, max_rows)
    if as_json:
        return output.show_json(answer)
    output.table(answer["columns"], answer["rows"]) if answer["columns"] else say(answer["status"])
    return console.warn(answer["truncated"]) if answer["truncated"] else None


@db_command.command("schema")
def schema(name: Name, workspace: Which = None, as_json: AsJson = False) -> None:
    """List a database's tables and columns.

    Example: sandgate db schema NAME --json
    """
    answer = _tasks(workspace).schema(name)
    if as_json:
        return output.show_json(answer)
    rows = [
        (
            table["name"],
            column["name"],
            column["type"],
            "" if column["nullable"] else "not null",
            column["default"],
        )
        for table in answer["tables"]
        for column in table["columns"]
    ]
    output.table(("TABLE", "COLUMN", "TYPE", "NULL", "DEFAULT"), rows)
    return console.warn(answer["truncated"]) if answer["truncated"] else None


@db_command.command("url")
def url(
    name: Name,
    host: Annotated[bool, typer.Option("--host", help="The URL for use on this machine.")] = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Print a database's URL, for use inside.

    Example: psql "$(sandgate db url NAME --host)"
    """
    tasks = _tasks(workspace)
    database = tasks.get(name)
    found = database.env["DATABASE_URL"]
    if host:
        found = f"postgresql://{name}:{database.password}@/{name}?{urlencode(tasks.server.location, quote_via=quote)}"
    output.show_json({"name": name, "url": found}) if as_json else print(found)


def _show_dropped(names: list[str], *, as_json: bool) -> None:
    if as_json:
        output.show_json({"deleted": names})
    say(f"Dropped {count(len(names), 'database')}.")


@db_command.command("rm")
def rm(name: Name, workspace: Which = None, as_json: AsJson = False) -> None:
    """Drop a database and its role.

    Example: sandgate db rm NAME
    """
    tasks = _tasks(workspace)
    _show_dropped(tasks.drop([tasks.get(name)]), as_json=as_json)


@db_command.command("gc")
def gc(workspace: Which = None, as_json: AsJson = False) -> None:
    """Drop every workspace's expired databases.

    Example: sandgate db gc
    """
    _show_dropped(_tasks(workspace, sweep=False).expire(everyones=True), as_json=as_json)


@db_command.command("mcp")
def mcp(workspace: Which = None) -> None:
    """Serve this workspace's database tools on stdio, for an MCP client on the host.

    Example: claude mcp add sandgate -- sandgate db mcp
    """
    from sandgate.services.postgres.tools import make_server

    tasks = _tasks(workspace)
    make_server(lambda: tasks).run("stdio")
