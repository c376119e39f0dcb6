"""Builds the command-line parser. Only the module of the command that was typed is imported."""

from __future__ import annotations

import importlib
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from sandgate.base.errors import UsageError
from sandgate.base.text import nearest
from sandgate.cli import catalogue
from sandgate.cli.command import HELP, CommandGroup, verbose_option, version_option

_INTRODUCTION = """\
Usage: sandgate COMMAND [-w WORKSPACE] [OPTIONS]

Run a coding agent unattended, in a container, on its own clone of your
repository. `sandgate COMMAND --help` tells more.

Example:
  agent-start claude    let it work
  agent-push            review its commits and take them
  agent-pull            give it your new commits
"""


def load_command(name: str) -> Any:
    module = importlib.import_module(f"sandgate.cli.commands.{catalogue.MODULES[name]}")
    definition = getattr(module, f"{name.replace('-', '_')}_command")
    if isinstance(definition, CommandGroup):
        group = typer.main.get_group(definition)
        group.params.append(verbose_option())
        return group
    app = CommandGroup()
    # Whatever follows the first word of `exec`'s command belongs to that command.
    settings = HELP | {"allow_interspersed_args": name != "exec"}
    app.command(name, context_settings=settings)(definition)
    return typer.main.get_command(app)


class _Sandgate(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(catalogue.MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A stub for completion, with only a name and summary. `resolve_command` loads the rest."""
        return TyperCommand(cmd_name, short_help=catalogue.SUMMARIES[cmd_name])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and args[:1] in ([], ["help"]):
            args = [*args[1:], "--help"]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, *rest = args
        if name in catalogue.MODULES:
            return name, load_command(name), rest
        if ctx.resilient_parsing:
            return None, None, rest
        suggestion = nearest(name, catalogue.MODULES)
        hint = f"did you mean `{suggestion}`?" if suggestion else "see `sandgate --help`"
        raise UsageError(f"there is no command '{name}'", hint)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(_INTRODUCTION)
        for group, commands in catalogue.GROUPS.items():
            formatter.write(f"\n{group}:\n")
            for name, _, summary in commands:
                formatter.write(f"  {name:<11} {summary}\n")


def parser_for(program: str) -> Any:
    if program in catalogue.SHORTCUTS:
        command = load_command(catalogue.SHORTCUTS[program])
        command.params.append(version_option())
        return command
    workspace = TyperOption(
        param_decls=["workspace", "-w", "--workspace"], hidden=True, multiple=True
    )
    return _Sandgate(
        name="sandgate",
        params=[workspace, verbose_option(), version_option()],
        context_settings=HELP,
        rich_markup_mode=None,
    )
