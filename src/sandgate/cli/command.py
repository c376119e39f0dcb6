"""What every command has in common: `--verbose`, a leading `-w`, and the report of a failure."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperOption

from sandgate import __version__
from sandgate.base import logs
from sandgate.base.errors import UsageError
from sandgate.base.text import list_briefly
from sandgate.cli import catalogue, failures, output

Function = TypeVar("Function", bound=Callable[..., Any])
HELP = {"help_option_names": ["-h", "--help"]}


def _show_steps(ctx: typer.Context, _: object, wanted: bool) -> None:
    if not wanted or ctx.resilient_parsing or logs.is_listened_to():
        return
    began = time.time()

    def show(line: logs.Line) -> None:
        output.say(line.text, f"[{line.time - began:7.3f}] ", "dim")

    ctx.with_resource(logs.listening(show))


def _show_version(ctx: typer.Context, _: object, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        print(f"sandgate {__version__}")
        raise typer.Exit


def verbose_option() -> TyperOption:
    return TyperOption(
        param_decls=["--verbose"],
        is_flag=True,
        expose_value=False,
        callback=_show_steps,
        help="Show each git and engine call.",
    )


def version_option() -> TyperOption:
    return TyperOption(
        param_decls=["--version"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_show_version,
        help="Show the version and exit.",
    )


class Command(TyperCommand):
    """A command that takes `--verbose` and a `-w` before its name, and reports its failures.

    typer keeps the type of its contexts private, so they are `Any` here.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.append(verbose_option())

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj = []
        if self.name in catalogue.PASS_ARGUMENTS_ON and "--" in args:
            args, ctx.obj = args[: args.index("--")], args[args.index("--") + 1 :]
        takes_json = any("--json" in option.opts for option in self.params)
        output.json_result.is_wanted = takes_json and "--json" in args and not ctx.resilient_parsing
        with failures.reported(ctx.command_path):
            return self._parse(ctx, args)

    def _parse(self, ctx: Any, args: list[str]) -> list[str]:
        leading_workspaces = ctx.find_root().params.get("workspace") if ctx.parent else None
        args = [*(word for name in leading_workspaces or () for word in ("-w", name)), *args]
        names = self._workspaces_in(ctx, args)
        if len(names) > 1 and not ctx.resilient_parsing:
            raise UsageError(
                f"`{self.name}` takes one workspace, and -w names {list_briefly(names)}",
                "run it once for each",
            )
        return super().parse_args(ctx, args)

    def _workspaces_in(self, ctx: Any, args: list[str]) -> list[str]:
        """Every workspace that `-w` names, for a command that takes only one.

        Left to itself, the parser would silently keep the last of several.
        """
        option = next((found for found in self.params if "-w" in found.opts), None)
        if not option or option.multiple:
            return []
        option.multiple = True
        try:
            values, _, _ = self.make_parser(ctx).parse_args(list(args))
        finally:
            option.multiple = False
        return list(dict.fromkeys(values.get(option.name or "") or ()))

    def invoke(self, ctx: Any) -> Any:
        returns_anothers_code = self.name in catalogue.PASS_EXIT_CODE_ON
        with failures.reported(ctx.command_path, returns_anothers_code=returns_anothers_code):
            return super().invoke(ctx)


class CommandGroup(typer.Typer):
    """A command with commands of its own, such as `net`."""

    def __init__(self, text: str | None = None) -> None:
        super().__init__(
            help=text,
            add_completion=False,
            rich_markup_mode=None,
            no_args_is_help=True,
            context_settings=HELP,
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        return super().command(name, cls=Command, **options)
