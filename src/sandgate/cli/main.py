"""The programs' entry points. Only the module of the command that was typed is loaded."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from sandgate import __version__
from sandgate.cli import output
from sandgate.cli.catalogue import GROUPS, MODULES
from sandgate.errors import SANDBOX_FAILED_EXIT, SandboxError, SandgateError, UsageError

if TYPE_CHECKING:
    from collections.abc import Sequence

_RETURN_ANOTHERS_CODE = ("start", "exec", "wait", "shell", "attach")
_TAKE_ARGUMENTS = ("start", "login")


def command_named(name: str) -> Any:
    import typer

    found = getattr(
        importlib.import_module(f"sandgate.cli.{MODULES[name]}"),
        f"{name.replace('-', '_')}_command",
    )
    app = found
    if not isinstance(found, typer.Typer):
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, context_settings={"allow_interspersed_args": name != "exec"})(found)
    command = typer.main.get_command(app)
    command.context_settings["help_option_names"] = ["-h", "--help"]
    return command


def _overview() -> None:
    lines = [
        "Usage: sandgate COMMAND [-w WORKSPACE] [OPTIONS]",
        "",
        "Run a coding agent unattended, in a container, on its own clone of your",
        "repository. `sandgate COMMAND --help` tells more.",
        "",
        "Example:",
        "  agent-start claude    let it work",
        "  agent-push            review its commits and take them",
        "  agent-pull            give it your new commits",
    ]
    for group, commands in GROUPS.items():
        lines += ["", f"{group}:", *(f"  {name:<11} {summary}" for name, _, summary in commands)]
    print("\n".join(lines))


def _dispatch(words: list[str], program: str | None) -> int:
    name, *rest = words
    if name == "__complete":
        from sandgate.cli.completion import complete

        return complete(rest)
    if name not in MODULES:
        import difflib

        close = difflib.get_close_matches(name, list(MODULES), 1)
        hint = f"did you mean `{close[0]}`?" if close else "see `sandgate --help`"
        raise UsageError(f"there is no command '{name}'", hint)
    # Scripts call this form in loops, and loading the parser would double its time.
    if name == "exec" and rest[:1] == ["--"] and rest[1:]:
        from sandgate.cli.inside import execute

        return execute(None, rest[1:])
    extra: list[str] = []
    if name in _TAKE_ARGUMENTS and "--" in rest:
        rest, extra = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    try:
        command_named(name).main(rest, program or f"sandgate {name}", obj=extra)
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def _interrupt(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # Unlike the default, this lets clean-up run.


def run(words: Sequence[str], program: str | None = None) -> int:
    words = list(words)
    if words[:1] in (["-w"], ["--workspace"]) and words[2:]:
        split = 4 if words[2] in ("net", "db", "secret") else 3
        words = [*words[2:split], *words[:2], *words[split:]]
    if not words or words[0] in ("-h", "--help", "help"):
        _overview()
        return 0
    if words[0] == "--version" or (program and words[1:] == ["--version"]):
        print(f"sandgate {__version__}")
        return 0
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        return _dispatch(words, program)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        failure = SandgateError(
            f"{error.strerror or error}{where}", "`sandgate doctor` may say more"
        )
    except SandgateError as error:
        failure = error
    output.say(failure.cause, "error: ", "red")
    if failure.hint:
        output.say(failure.hint, "hint:  ", "cyan")
    own_failure = isinstance(failure, SandboxError) and words[0] in _RETURN_ANOTHERS_CODE
    return SANDBOX_FAILED_EXIT if own_failure else failure.exit_code


def sandgate() -> NoReturn:
    sys.exit(run(sys.argv[1:]))


def agent_start() -> NoReturn:
    sys.exit(run(["start", *sys.argv[1:]], "agent-start"))


def agent_pull() -> NoReturn:
    sys.exit(run(["pull", *sys.argv[1:]], "agent-pull"))


def agent_push() -> NoReturn:
    sys.exit(run(["push", *sys.argv[1:]], "agent-push"))
