"""build and gc."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, context
from sandgate.cli.output import say
from sandgate.operations import upkeep
from sandgate.text import count


def build_command(
    update: Annotated[bool, typer.Option("--update", help="Install the agents afresh.")] = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Build this project's image, if its inputs have changed.

    Example: sandgate build --update
    """
    built = upkeep.build(context(), workspace, update=update)
    versions = built.image.versions
    previous = built.previous.versions if built.previous else None
    if as_json:
        output.show_json({"tag": built.image.tag, "versions": versions, "previous": previous})
        return
    say(f"The image is {built.image.tag}")
    if update:
        rows = [(name, (previous or {}).get(name, "-"), now) for name, now in versions.items()]
        output.table(("PACKAGE", "OLD", "NEW"), rows)
    else:
        output.table(("PACKAGE", "VERSION"), versions.items())


def gc_command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove Sandgate's own leftovers and outdated images. Workspaces and logins stay.

    Example: sandgate gc --dry-run
    """
    removed = []
    for found in upkeep.collect_garbage(context(), dry_run=dry_run):
        removed.append(found)
        say(f"  {found.kind} {found.name}")
    if as_json:
        output.show_json({"removed": removed, "dry_run": dry_run})
    say(f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'leftover')}.")
