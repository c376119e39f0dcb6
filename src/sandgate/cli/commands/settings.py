"""`config` and `trust`: show the effective settings, and approve those of a project."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sandgate.base.serialization import Json
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, Yes, context
from sandgate.cli.output import say
from sandgate.cli.show_approval import format_value, show_approval, show_devcontainer
from sandgate.config import reference
from sandgate.operations import settings
from sandgate.operations.settings import Approval, DevcontainerApproval


def _row(setting: Json, folders: list[Path]) -> list[str]:
    """A setting's row. If its source is a file in one of `folders`, the folder is left out."""
    source = setting["source"]
    is_unset = source == "default" and setting["value"] in (None, "", [], {})
    for folder in folders:
        source = source.replace(f"{folder}/", "")
    return [setting["key"], "-" if is_unset else format_value(setting["value"]), source]


def config_command(
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema.")] = False,
    workspace: WorkspaceOption = None,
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
    for path in dict.fromkeys(
        row["source"].rpartition(":")[0] for row in found if row["key"].startswith("policy.")
    ):
        say(f"The policy {path} sets the ceilings that the last rows show.")
    folders = [project, here.home.config] if project else [here.home.config]
    rows = [_row(setting, folders) for setting in found]
    output.table(("SETTING", "VALUE", "FROM"), rows, {"default": "dim"})


def trust_command(
    yes: Yes = False, workspace: WorkspaceOption = None, as_json: AsJson = False
) -> None:
    """Show what the project's .sandgate.yaml and dev container would grant, and approve each.

    A later change needs a new approval, unless it is only to the settings' comments or layout.

    Example: sandgate trust
    """

    def confirm(approval: Approval) -> None:
        show_approval(approval)
        output.confirm("Trust it?", yes=yes)

    def confirm_devcontainer(approval: DevcontainerApproval) -> None:
        show_devcontainer(approval)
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
