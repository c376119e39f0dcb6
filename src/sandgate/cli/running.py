"""exec, shell, up and stop."""

from typing import Annotated

import typer

from sandgate.cli import context, inside, output
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.sandbox import access, entry

_SHELL = ("/bin/bash", "--rcfile", "/opt/sandgate/shell.rc")


def exec_command(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...")],
    workspace: Which = None,
    db: Annotated[
        bool, typer.Option("--db", help="Give it a task database in DATABASE_URL, then drop that.")
    ] = False,
) -> None:
    """Run a command in the sandbox, and return its exit code.

    Example: sandgate exec -- npm test
    """
    if not db:
        raise typer.Exit(inside.execute(workspace, command))
    from sandgate.services.postgres.tasks import Tasks

    ws = context.current_or_new(workspace)
    loaded = context.settings_for(ws.original)
    tasks = Tasks(ws, loaded.settings)
    tasks.expire(everyones=True)
    with entry.enter(ws, console, loaded=loaded) as session:
        database = tasks.create("exec")
        try:
            session.ask("database", name=database.name)
            raise typer.Exit(inside.run_to_end(session, command, database.env))
        finally:
            tasks.drop([database])


def shell_command(workspace: Which = None) -> None:
    """Open a shell in the sandbox.

    Example: sandgate shell -w fix-login
    """
    raise typer.Exit(inside.execute(workspace, _SHELL, rescue=True))


def up_command(
    agent: Annotated[
        str | None, typer.Argument(help="Mount this agent's login and history.")
    ] = None,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Start the sandbox, and keep it running until `sandgate stop`.

    Example: sandgate up
    """
    if agent:
        from sandgate.sandbox import agents

        agents.get(context.settings_for(context.project()).settings, agent)
    ws = context.current_or_new(workspace)
    with entry.enter(ws, console, agent) as session:
        session.ask("hold")
        session.leave()
    if as_json:
        shown = {key: session.info[key] for key in ("container", "agent", "published")}
        output.show_json({"workspace": ws.name, "path": ws.clone, **shown})
    say(f"The sandbox is up. `sandgate stop{ws.flag}` ends it.")
    for inner, outer in session.info["published"].items():
        say(f"Its port {inner} is at http://localhost:{outer}")


def stop_command(
    workspace: Which = None,
    every: Annotated[bool, typer.Option("--all", help="Stop every project's sandboxes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop the sandbox and whatever runs in it. Commits and files stay.

    Example: sandgate stop -w fix-login
    """
    from sandgate.home import Home
    from sandgate.workspace import model

    chosen = model.every(Home.find()) if every else [context.current(workspace)]
    stopped = [ws.name for ws in chosen if access.stop(ws, console)]
    if as_json:
        output.show_json({"stopped": stopped})
    say("Stopped." if stopped else "Nothing was running.")
