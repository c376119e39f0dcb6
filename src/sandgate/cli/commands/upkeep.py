"""`build` and `gc`: prepare the image and add-ons, and remove leftovers."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.base.text import count
from sandgate.cli import output
from sandgate.cli.options import AsJson, Here, WorkspaceOption, agent_names, context
from sandgate.cli.output import say
from sandgate.operations import build, garbage


def build_command(
    agents: Annotated[
        list[str] | None,
        typer.Argument(metavar="[AGENT]...", help="Only these agents.", autocompletion=agent_names),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Install the agents and tools afresh.")
    ] = False,
    here: Here = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Get this project's image and tools, and every agent, ahead of their first use.

    Example: sandgate build --update
    """
    built = build.build(context(), workspace, agents or (), update=update, here=here)
    versions, previous = built.versions, built.previous
    for note in built.notes:
        output.console.note(note)
    if as_json:
        output.show_json({"tag": built.tag, "versions": versions, "previous": previous})
        return
    say(f"The image is {built.tag}")
    if update:
        rows = [
            (name, (previous or {}).get(name) or "-", now or "-") for name, now in versions.items()
        ]
        output.table(("PACKAGE", "OLD", "NEW"), rows)
    else:
        output.table(("PACKAGE", "VERSION"), [(name, now or "-") for name, now in versions.items()])


def gc_command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove Sandgate's own leftovers and outdated images, agents and tools. Workspaces and logins stay.

    Example: sandgate gc --dry-run
    """
    removed = []
    for found in garbage.collect_garbage(context(), dry_run=dry_run):
        removed.append(found)
        say(f"  {found.kind} {found.name}")
    if as_json:
        output.show_json({"removed": removed, "dry_run": dry_run})
    say(f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'leftover')}.")
