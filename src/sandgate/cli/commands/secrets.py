"""secret add, ls, revoke and rm."""

from __future__ import annotations

import getpass
import shlex
import sys
from typing import Annotated

import typer

from sandgate.base.errors import UsageError, parse_argument
from sandgate.cli import output
from sandgate.cli.command import CommandGroup
from sandgate.cli.options import AsJson, context
from sandgate.cli.output import say
from sandgate.config import schema
from sandgate.config.schema import Source
from sandgate.config.shapes import shape_of
from sandgate.operations.access import secrets

Name = Annotated[
    str,
    typer.Argument(
        help="anthropic, openai, gemini, bedrock, vertex, openrouter, local, github, or your own."
    ),
]

secret_command = CommandGroup(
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
    region: Annotated[str | None, typer.Option(help="For bedrock and vertex.")] = None,
    aws_profile: Annotated[str | None, typer.Option(metavar="NAME", help="For bedrock.")] = None,
    project: Annotated[str | None, typer.Option(metavar="ID", help="For vertex.")] = None,
    as_json: AsJson = False,
) -> None:
    """Name a key, or bring a revoked one back. By default it goes into the system keyring.

    bedrock and vertex use your login to that cloud instead, and local needs no key.

    \b
    Examples:
      sandgate secret add anthropic
      sandgate secret add bedrock --aws-profile work
      sandgate secret add local --upstream http://127.0.0.1:8080
      sandgate secret add github --from-command "gh auth token"
    """
    if from_env and from_command:
        raise UsageError("a key has one source", "pass --from-env or --from-command, not both")
    name, api, source = parse_argument(schema.NAME.parse, name), {}, None
    for field, kind, text in (
        ("upstream", schema.Url, upstream),
        ("header", schema.Header, header),
        ("region", schema.Region, region),
        ("aws_profile", schema.AwsProfile, aws_profile),
        ("project", schema.CloudProject, project),
    ):
        if text:
            api[field] = parse_argument(shape_of(kind).detail.parse, text)
    if from_env or from_command:
        source = Source(from_env, tuple(parse_argument(shlex.split, from_command or "")))
    described = secrets.add(context(), name, source, api, lambda: _read_value(name))
    if as_json:
        output.show_json({"name": name, "source": described})
    say(f"Added '{name}', from the {described}.")


@secret_command.command("ls")
def ls(as_json: AsJson = False) -> None:
    """List the named keys. Values are never shown.

    Example: sandgate secret ls
    """
    found = secrets.list_all(context())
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
    secrets.revoke(context(), parse_argument(schema.NAME.parse, name))
    if as_json:
        output.show_json({"name": name, "state": "revoked"})
    say(f"Revoked '{name}'. The key itself stays valid at its provider.")


@secret_command.command("rm")
def rm(name: Name, as_json: AsJson = False) -> None:
    """Forget a key and its revocation. The agent can then use a login again.

    Example: sandgate secret rm anthropic
    """
    secrets.remove(context(), parse_argument(schema.NAME.parse, name))
    if as_json:
        output.show_json({"name": name, "state": "removed"})
    say(f"Removed '{name}'. The key itself stays valid at its provider.")
