"""build and gc."""

from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError
from sandgate.home import Home
from sandgate.sandbox import image, leftovers
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.endpoint import discover, endpoint_of
from sandgate.sandbox.engine import Engine
from sandgate.text import count
from sandgate.workspace import model


def build_command(
    update: Annotated[bool, typer.Option("--update", help="Install the agents afresh.")] = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Build this project's image, if its inputs have changed.

    Example: sandgate build --update
    """
    home, settings = Home.find(), context.settings_for(context.project()).settings
    ws = model.find(home, context.here(), workspace)
    engine = Engine(endpoint_of(ws) if ws else discover(home))
    builder = image.Builder(
        home, engine, Capabilities.read(engine.endpoint, engine.call("GET", "/info")), console
    )
    old, new = builder.update(settings) if update else (None, builder.ensure(settings))
    if as_json:
        return output.show_json(
            {"tag": new.tag, "versions": new.versions, "previous": old and old.versions}
        )
    say(f"The image is {new.tag}")
    before = old.versions if old else {}
    rows = [
        (name, *([before.get(name, "-")] if update else []), now)
        for name, now in new.versions.items()
    ]
    return output.table(("PACKAGE", "OLD", "NEW") if update else ("PACKAGE", "VERSION"), rows)


def gc_command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove Sandgate's own leftovers and outdated images. Workspaces and logins stay.

    Example: sandgate gc --dry-run
    """
    removed = []
    for found in leftovers.find(Home.find(), console):
        try:
            if not dry_run:
                found.remove()
        except SandgateError as error:
            console.warn(f"{found.name} stays: {error.cause}")
        else:
            removed.append({"kind": found.kind, "name": found.name})
            say(f"  {found.kind} {found.name}")
    if as_json:
        output.show_json({"removed": removed, "dry_run": dry_run})
    say(f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'leftover')}.")
