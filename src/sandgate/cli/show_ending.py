"""Says how a command in the sandbox ended, and gives the exit code that the user gets."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import typer

from sandgate.base.errors import SANDBOX_FAILED_EXIT
from sandgate.base.text import count, list_briefly
from sandgate.cli import output, show_ports
from sandgate.cli.output import console
from sandgate.sandbox.protocol.runs import CheckResult, Outcome

if TYPE_CHECKING:  # `status` uses this module, and should not load the code that runs commands.
    from sandgate.operations.running.commands import Finished


def explain(outcome: Outcome, code: int | None) -> int:
    for problem in outcome.problems:
        console.warn(problem)
    if outcome.ended:
        output.error(outcome.ended.cause, outcome.ended.hint)
        return outcome.ended.code
    if code is None:
        output.error("the command could not start, or its runner inside was killed")
        return SANDBOX_FAILED_EXIT
    return code


def about_packages(packages: list[str]) -> str:
    """The line for the settings file comes last and alone, so that it can be copied."""
    if not packages:
        return ""
    return (
        "only this workspace has these packages; to give them to the project, add this to"
        f" .sandgate.yaml and run `sandgate trust`:\nimage: {{apt: [{', '.join(packages)}]}}"
    )


def about_check(result: CheckResult | None) -> str:
    if not result:
        return ""
    after = f" after {count(result.rounds, 'round')}" if result.rounds else ""
    outcome = f"`{result.command}` {'passed' if result.passed else 'failed'}{after}"
    if not result.test_files:
        return f"{outcome}, with the existing tests intact"
    return f"{outcome}; the agent changed {list_briefly(result.test_files)}, and was judged without that"


def exit_as(finished: Finished) -> NoReturn:
    code, refused = explain(finished.outcome, finished.exit_code), finished.outcome.refused
    if code and refused:
        console.note(
            f"Sandgate refused {list_briefly(refused)}; `sandgate allow HOST` lets one through"
        )
    if code and (wanted := finished.outcome.wanted_from_host):
        console.note(f"it tried {show_ports.wanted_from_host(wanted, finished.flag)}")
    raise typer.Exit(code)
