"""What trusting a project's settings or its dev container would grant."""

from __future__ import annotations

import json

from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly, printable
from sandgate.cli.output import say
from sandgate.config import cautions
from sandgate.operations.settings import Approval, DevcontainerApproval


def format_value(value: object) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def _line(grant: Json) -> str:
    return f"{grant['key']}: {printable(format_value(grant['value']))}"


def _with_caution(grant: Json) -> str:
    caution = cautions.about(grant["key"], grant["value"])
    return f"{_line(grant)}  ({caution})" if caution else _line(grant)


def show_change(approval: Approval) -> None:
    say(f"{approval.path} has changed since you trusted it:", style="bold")
    before, after = (set(map(_line, side)) for side in (approval.former, approval.grants))
    for grant in sorted([*approval.former, *approval.grants], key=lambda grant: str(grant["key"])):
        if _line(grant) not in after:
            say(_line(grant), "  - ", "red")
        elif _line(grant) not in before:
            say(_with_caution(grant), "  + ", "green")
    if before == after:
        say("Its settings are the same, but a file that they name is not.", "  ")
    _show_dockerfile_and_lifted(approval)


def show_approval(approval: Approval) -> None:
    heading = f"{approval.path} would set:" if approval.path else "The project's file is gone."
    say(heading, style="bold")
    for grant in approval.grants:
        say(_with_caution(grant), "  ")
    _show_dockerfile_and_lifted(approval)


def _show_dockerfile_and_lifted(approval: Approval) -> None:
    if approval.dockerfile:
        path, text = approval.dockerfile
        say(f"{path} runs at build, with an open network:", style="bold")
        say(text.rstrip(), "  ")
    if approval.lifted:
        say("It no longer has, so these restrictions would be lifted:", style="yellow")
        say("\n".join(map(printable, approval.lifted)), "  ")


def show_devcontainer(approval: DevcontainerApproval) -> None:
    found = approval.found
    say(f"{found.path} would give:", style="bold")
    rows = [f"image: {found.image}"] if found.image else []
    arguments = found.build.arguments if found.build else {}
    rows += [f"build argument {name}: {value}" for name, value in arguments.items()]
    rows += [f"env.{name}: {value}" for name, value in found.env.items()]
    rows += [f"tool: {name} {version}" for name, version in found.tools.items()]
    rows += [f"network.publish: {port}" for port in found.ports]
    rows += [f"setup: {format_value(found.setup)}"] if found.setup else []
    for row in rows:
        say(printable(row), "  ")
    if found.build:
        say(
            f"{printable(found.build.dockerfile)} runs at build, with an open network:",
            style="bold",
        )
        say(approval.dockerfile.rstrip(), "  ")
    if approval.copied:
        say(f"The build gets {printable(list_briefly(approval.copied, 20))}.")
    for line in found.left_out:
        say(line, style="yellow")
