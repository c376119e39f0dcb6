"""The programs' entry points. Only the module of the command that was typed is loaded."""

from __future__ import annotations

import gc
import importlib
import io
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
_PLAIN: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("path", "status", "ls", "init", "pull"), ("--json",)
) | {"push": ("--json", "--yes")}
_PARAMETERS = {"--json": "as_json", "--yes": "yes"}
_TAKE_ARGUMENTS = ("start", "login")


def _definition(name: str) -> Any:
    module = importlib.import_module(f"sandgate.cli.{MODULES[name]}")
    return getattr(module, f"{name.replace('-', '_')}_command")


def command_named(name: str) -> Any:
    import typer

    found = _definition(name)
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


def _without_parser(name: str, rest: list[str]) -> int | None:
    """Run the plainest forms directly: loading typer's parser would double their time."""
    if name == "exec" and rest[:1] == ["--"] and rest[1:]:
        from sandgate.cli.inside import execute

        return execute(None, rest[1:])
    switches = _PLAIN.get(name)
    if switches is None or not set(rest) <= set(switches):
        return None
    _definition(name)(**{_PARAMETERS[switch]: True for switch in rest})
    return 0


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
    if (code := _without_parser(name, rest)) is not None:
        return code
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


def _main(words: list[str], program: str | None = None) -> NoReturn:
    # Collecting garbage during imports, and tearing every module down, is a tenth of a short run.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Paths keep their bytes, and no text can fail.
        utf8 = sys.stdout.encoding == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if utf8 else "backslashreplace")
    code = run([*words, *sys.argv[1:]], program)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            code = code or 128 + signal.SIGPIPE
    os._exit(code)


def sandgate() -> NoReturn:
    _main([])


def agent_start() -> NoReturn:
    _main(["start"], "agent-start")


def agent_pull() -> NoReturn:
    _main(["pull"], "agent-pull")


def agent_push() -> NoReturn:
    _main(["push"], "agent-push")
