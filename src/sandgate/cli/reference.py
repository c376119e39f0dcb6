"""The command reference, made from the commands themselves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from typing import Any

from sandgate.cli import catalogue
from sandgate.cli.parser import load_command

_INTRODUCTION = """\
# Commands

`scripts/generate-docs` makes this page from the code, and `sandgate COMMAND --help` shows the same text. `agent-start`,
`agent-pull` and `agent-push` are short for `sandgate start`, `sandgate pull` and `sandgate push`. Every command takes
`--verbose`, which shows each git and engine call. [Scripts and CI](scripts.md) has the exit codes.
"""


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in inspect.cleandoc(text).replace("\b\n", "").split("\n\n"):
        label = re.match(r"Examples?:\s+", paragraph)
        examples = [line.strip() for line in paragraph[label.end() :].splitlines()] if label else []
        yield "\n".join(["```sh", *examples, "```"]) if examples else paragraph


def _row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        written = parameter.metavar or parameter.name.upper()
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
        written = ", ".join([*parameter.opts, *parameter.secondary_opts]) + value
    default = (
        f" Default: `{parameter.default}`."
        if parameter.default and not callable(parameter.default)
        else ""
    )
    return f"| `{written}` | {parameter.help or ''}{default} |".replace("\n", " ")


def _sections(name: str, command: Any) -> Iterator[str]:
    yield f"### {name}"
    yield from _paragraphs(command.help or "")
    rows = [_row(each) for each in command.params if each.expose_value and not each.hidden]
    if rows:
        yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])
    for inner, member in getattr(command, "commands", {}).items():
        yield from _sections(f"{name} {inner}", member)


def markdown() -> str:
    parts = [_INTRODUCTION.strip()]
    for group, commands in catalogue.GROUPS.items():
        parts.append(f"## {group}")
        for name, _, _ in commands:
            parts += _sections(name, load_command(name))
    return "\n\n".join(parts) + "\n"
