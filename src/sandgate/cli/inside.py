"""Runs a command in the sandbox, and says how it ended."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.cli import context
from sandgate.cli.output import console, say
from sandgate.errors import SANDBOX_FAILED_EXIT
from sandgate.records import Json
from sandgate.sandbox import entry, terminal
from sandgate.sandbox.control import Session


def explain(outcome: Json, code: int | None) -> int:
    """Returns the exit code that the user gets."""
    for problem in outcome.get("problems") or ():
        console.warn(problem)
    if ended := outcome.get("ended"):
        say(ended["cause"], "error: ", "red")
        if ended["hint"]:
            say(ended["hint"], "hint:  ", "cyan")
        return int(ended["code"])
    if code is None:
        say("the command could not start, or its runner inside was killed", "error: ", "red")
        return SANDBOX_FAILED_EXIT
    return code


def run_to_end(session: Session, argv: Sequence[str], env: dict[str, str] | None = None) -> int:
    code = terminal.run(session, argv, env)
    outcome = session.leave(code)
    code = explain(outcome, code)
    if code and (refused := outcome.get("refused")):
        from sandgate.text import some

        console.note(f"the sandbox was refused {some(refused)}; see `sandgate allow --help`")
    return code


def execute(name: str | None, argv: Sequence[str], *, rescue: bool = False) -> int:
    with entry.enter(context.current_or_new(name), console, rescue=rescue) as session:
        return run_to_end(session, argv)
