"""secret add, ls and revoke."""

import getpass
import shlex
import sys
from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.network import reload
from sandgate.cli.options import AsJson, group, parsed
from sandgate.cli.output import say
from sandgate.config import schema
from sandgate.config.schema import Source
from sandgate.config.shapes import shape_of
from sandgate.credentials import keys, sources
from sandgate.errors import SandgateError, UsageError
from sandgate.home import Home
from sandgate.workspace import model

Name = Annotated[str, typer.Argument(help="anthropic, openai, gemini, github, or your own.")]

secret_command = group(
    "Keys that the sandbox can use but never read.\n\nExample: sandgate secret add anthropic"
)


def _read_value(name: str) -> str:
    value = getpass.getpass(f"Key for {name}: ") if output.can_ask() else sys.stdin.readline()
    if not value.strip():
        raise UsageError("no key was given", "pipe it in, or pass --from-env or --from-command")
    return value.strip()


@secret_command.command("add")
def add(
    name: Name,
    from_env: Annotated[
        str | None, typer.Option(metavar="VAR", help="Read it at each start.")
    ] = None,
    from_command: Annotated[
        str | None, typer.Option(metavar="CMD", help="Run it at each start.")
    ] = None,
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="Where it may go.")] = None,
    header: Annotated[str | None, typer.Option(help="Default: Authorization, as Bearer.")] = None,
    as_json: AsJson = False,
) -> None:
    """Name a key, or bring a revoked one back. By default it goes into the system keyring.

    \b
    Examples:
      sandgate secret add anthropic
      sandgate secret add github --from-command "gh auth token"
    """
    if from_env and from_command:
        raise UsageError("a key has one source", "pass --from-env or --from-command, not both")
    home, settings = Home.find(), context.settings_for(context.project()).settings
    known = keys.named(home, settings).get(parsed(schema.NAME.parse, name))
    given = {"upstream": (upstream, schema.Url), "header": (header, schema.Header)}
    api = {
        key: parsed(shape_of(kind).detail.parse, text)
        for key, (text, kind) in given.items()
        if text
    }
    if api and name in settings.secrets:
        raise UsageError(f"the settings describe '{name}'", "change its upstream or header there")
    if not (known or upstream or name in keys.BUILT_IN):
        raise UsageError(f"Sandgate does not know where '{name}' goes", "pass --upstream URL")
    source: Source | None = None
    if from_env or from_command:
        source = Source(from_env, tuple(parsed(shlex.split, from_command or "")))
    elif not known or known.source.from_keyring:
        source = known.source if known else Source(from_keyring=name)
        sources.store(str(source.from_keyring), _read_value(name))
    effective = source or (known.source if known else Source())
    value = sources.fetch(effective, home, settings)
    keys.add(home, name, source or (effective if api else None), api)
    # Another project may give this name a source of its own, which only an explicit one overrides.
    project = context.project()
    for ws in model.every(home):
        reload([ws], {name: value} if source or ws.original == project else {})
    if as_json:
        output.show_json({"name": name, "source": sources.describe(effective)})
    say(f"Added '{name}', from the {sources.describe(effective)}.")


@secret_command.command("ls")
def ls(as_json: AsJson = False) -> None:
    """List the named keys. Values are never shown.

    Example: sandgate secret ls
    """
    named = keys.named(Home.find(), context.settings_for(context.project()).settings).values()
    found = [sources.summary(key) for key in named]
    if as_json:
        output.show_json(found)
    elif found:
        output.table([key.upper() for key in found[0]], (list(row.values()) for row in found))
    else:
        say("No keys are named. Add one with `sandgate secret add NAME`.")


@secret_command.command("revoke")
def revoke(name: Name, as_json: AsJson = False) -> None:
    """End a key's use at once, in every workspace, until it is added again.

    Example: sandgate secret revoke anthropic
    """
    home = Home.find()
    # First, so that broken settings cannot stand in the way.
    keys.revoke(home, parsed(schema.NAME.parse, name))
    reload(model.recorded(home))
    try:
        originals = {context.project(), *(ws.original for ws in model.every(home))}
        known = any(
            name in keys.named(home, context.settings_for(path).settings) for path in originals
        )
    except SandgateError:
        known = True
    if not known:
        keys.add(home, name, None, {})
        raise SandgateError(f"there is no key called '{name}'", "see `sandgate secret ls`")
    if as_json:
        output.show_json({"name": name, "state": "revoked"})
    say(f"Revoked '{name}'. The key itself stays valid at its provider.")
