"""config and trust."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, Yes, context
from sandgate.cli.output import say
from sandgate.config import cautions, reference
from sandgate.operations import settings
from sandgate.operations.settings import Approval, DevcontainerApproval
from sandgate.serialization import Json
from sandgate.text import printable, some


def _written(value: object) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def _row(setting: Json, folders: list[Path]) -> list[str]:
    """A file in one of the folders goes by its name alone."""
    source = setting["source"]
    is_unset = source == "default" and setting["value"] in (None, "", [], {})
    for folder in folders:
        source = source.replace(f"{folder}/", "")
    return [setting["key"], "-" if is_unset else _written(setting["value"]), source]


def config_command(
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema.")] = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Show each effective setting, and where it came from.

    Example: sandgate config --json
    """
    if schema:
        output.show_json(reference.json_schema())
        return
    here = context()
    project = settings.project_of(here, workspace)
    found = settings.effective(here, project)
    if as_json:
        output.show_json(found)
        return
    say(f"Your settings file is {here.home.user_settings}")
    folders = [project, here.home.config] if project else [here.home.config]
    rows = [_row(setting, folders) for setting in found]
    output.table(("SETTING", "VALUE", "FROM"), rows, {"default": "dim"})


def _caution(grant: Json) -> str:
    caution = cautions.about(grant["key"], grant["value"])
    return f"  ({caution})" if caution else ""


def _show_approval(approval: Approval) -> None:
    heading = f"{approval.path} would set:" if approval.path else "The project's file is gone."
    say(heading, style="bold")
    for grant in approval.grants:
        say(f"{grant['key']}: {printable(_written(grant['value']))}{_caution(grant)}", "  ")
    if approval.dockerfile:
        path, text = approval.dockerfile
        say(f"{path} runs at build, with an open network:", style="bold")
        say(text.rstrip(), "  ")
    if approval.lifted:
        say("It no longer has, so these restrictions would be lifted:", style="yellow")
        say("\n".join(map(printable, approval.lifted)), "  ")


def _show_devcontainer(approval: DevcontainerApproval) -> None:
    found = approval.found
    say(f"{found.path} would give:", style="bold")
    rows = [f"image: {found.image}"] if found.image else []
    arguments = found.build.arguments if found.build else {}
    rows += [f"build argument {name}: {value}" for name, value in arguments.items()]
    rows += [f"env.{name}: {value}" for name, value in found.env.items()]
    rows += [f"tool: {name} {version}" for name, version in found.tools.items()]
    rows += [f"network.publish: {port}" for port in found.ports]
    rows += [f"setup: {_written(found.setup)}"] if found.setup else []
    for row in rows:
        say(printable(row), "  ")
    if found.build:
        say(
            f"{printable(found.build.dockerfile)} runs at build, with an open network:",
            style="bold",
        )
        say(approval.dockerfile.rstrip(), "  ")
    if approval.copied:
        say(f"The build gets {printable(some(approval.copied, 20))}.")
    for line in found.left_out:
        say(line, style="yellow")


def trust_command(yes: Yes = False, workspace: Which = None, as_json: AsJson = False) -> None:
    """Show what the project's .sandgate.yaml and dev container would grant, and approve each.

    Any later change to either needs a new approval.

    Example: sandgate trust
    """

    def confirm(approval: Approval) -> None:
        _show_approval(approval)
        output.confirm("Trust it?", yes=yes)

    def confirm_devcontainer(approval: DevcontainerApproval) -> None:
        _show_devcontainer(approval)
        output.confirm("Trust the dev container?", yes=yes)

    approved = settings.approve(context(), workspace, confirm, confirm_devcontainer)
    if as_json:
        own, container = approved.settings, approved.devcontainer
        output.show_json(
            {
                "grants": own.grants if own else [],
                "lifted": own.lifted if own else [],
                "devcontainer": container.found.path if container else None,
                "left_out": container.found.left_out if container else [],
            }
        )
    say("Trusted.")
