"""config and trust."""

import json
from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, Yes
from sandgate.cli.output import say
from sandgate.config import layers, load, reference
from sandgate.errors import SandgateError
from sandgate.home import Home
from sandgate.text import printable


def _written(value: object) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def config_command(
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema.")] = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Show each effective setting, and where it came from.

    Example: sandgate config --json
    """
    if schema:
        return output.show_json(reference.json_schema())
    home, project = (
        Home.find(),
        context.current(workspace).original if workspace else context.project(),
    )
    found = list(reference.describe(context.settings_for(project).layer, defaults=True))
    if as_json:
        return output.show_json(found)
    say(f"Your settings file is {home.config / 'config.yaml'}")

    def source(text: str) -> str:
        for folder in filter(None, (project, home.config)):
            text = text.replace(f"{folder}/", "")
        return text

    rows = (
        (
            row["key"],
            "-"
            if row["value"] in (None, "", [], {}) and row["source"] == "default"
            else _written(row["value"]),
            source(row["source"]),
        )
        for row in found
    )
    return output.table(("SETTING", "VALUE", "FROM"), rows, {"default": "dim"})


def trust_command(yes: Yes = False, workspace: Which = None, as_json: AsJson = False) -> None:
    """Show what the project's .sandgate.yaml would grant, and approve it.

    Any later change to the file needs a new approval.

    Example: sandgate trust
    """
    home, original = (
        Home.find(),
        context.current(workspace).original if workspace else context.project(),
    )
    if not original:
        raise SandgateError("this is not a git repository", "change to your project's folder")
    project = load.project_file(original)
    grants = list(reference.describe(project.layer, defaults=False)) if project else []
    now = load.narrowing(project)
    lifted = [
        f"{key}: {entry}"
        for key, entries in load.remembered(home, original).items()
        for entry in entries
        if entry not in now[key]
    ]
    if not project and not load.has_record(home, original):
        raise SandgateError(f"{original} has no .sandgate.yaml", "there is nothing to trust")
    say(f"{project.path} would set:" if project else "The project's file is gone.", style="bold")
    for row in grants:
        note = "  (runs on this machine)" if "from_command" in json.dumps(row["value"]) else ""
        note = (
            "  (hides nothing, not even .env)"
            if (row["key"], row["value"]) == ("hide", [])
            else note
        )
        say(f"{row['key']}: {printable(_written(row['value']))}{note}", "  ")
    if project and (dockerfile := layers.build(project.layer).image.dockerfile):
        say(f"{dockerfile} runs at build, with an open network:", style="bold")
        say(load.read_bounded(dockerfile).decode(errors="replace").rstrip(), "  ")
    if lifted:
        say("It no longer has, so these restrictions would be lifted:", style="yellow")
        say("\n".join(map(printable, lifted)), "  ")
    output.confirm("Trust it?", yes=yes)
    load.approve(home, original, project)
    if as_json:
        output.show_json({"grants": grants, "lifted": lifted})
    say("Trusted.")
