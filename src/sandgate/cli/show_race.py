"""A race's table, and how to take its winner."""

from __future__ import annotations

from sandgate.base.paths import abbreviated
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly
from sandgate.base.units import show_duration
from sandgate.cli import output
from sandgate.cli.output import console, say
from sandgate.operations.race.entries import RaceEntry

_HEADINGS = ("#", "WORKSPACE", "AGENT", "CHECK", "TESTS", "LINES", "TIME", "COST")
_COLOURS = {"passed": "green", "failed": "red", "changed": "yellow"}


def _land_command(entry: RaceEntry) -> str:
    verdict = entry.record.verdict
    return f"agent-push{entry.ws.flag}" + (
        " --commit-all" if bool(verdict and verdict.has_uncommitted) else ""
    )


def _remark(entry: RaceEntry) -> str:
    if entry.is_undecided:
        return "the check passes without its work too"
    return entry.record.verdict.remark if entry.record.verdict else ""


def _entry_json(entry: RaceEntry) -> Json:
    verdict, run = entry.record.verdict, entry.run
    return {
        "workspace": entry.ws.name,
        "agent": entry.record.agent,
        "provider": entry.record.provider or None,
        "model": entry.record.model or None,
        "passed": bool(verdict and verdict.passed),
        "changed_tests": bool(verdict and verdict.changed_tests),
        "seconds": entry.seconds,
        "usd": run.usage.usd if run and run.usage.tokens else None,
        "lines": verdict.lines if verdict else 0,
        "test_files": verdict.changed_tests if verdict else [],
        "exit_code": run.exit_code if run else None,
        "problem": entry.problem or _remark(entry) or None,
    }


def as_json(ranked: list[RaceEntry]) -> Json:
    best = ranked[0]
    return {
        "entries": [*map(_entry_json, ranked)],
        "winner": best.ws.name if best.can_win else None,
        "land": _land_command(best) if best.can_win else None,
    }


def _row(place: int, entry: RaceEntry) -> list[object]:
    verdict, run = entry.record.verdict, entry.run
    record = entry.record
    start = [place, entry.ws.name, f"{record.agent} {record.model or record.provider}".strip()]
    if not verdict or not run:
        return [*start, "not run", "-", "-", "-", "-"]
    return [
        *start,
        "passed" if verdict.passed else "failed",
        "changed" if verdict.changed_tests else "intact",
        verdict.lines if verdict.files else "no change",
        "-" if entry.seconds is None else show_duration(entry.seconds),
        run.usage.cost if run.usage.tokens else "-",
    ]


def _remarks(entry: RaceEntry) -> list[str]:
    verdict, run, ws = entry.record.verdict, entry.run, entry.ws
    found = [entry.problem]
    if run and run.exit_code != 0:
        reason = run.ended.cause if run.ended else f"its agent exited with {run.exit_code}"
        found.append(
            f"{reason if run.finished else 'its sandbox died'}; see `sandgate logs{ws.flag}`"
        )
    if verdict and verdict.changed_tests:
        found.append(
            f"it changed {list_briefly(verdict.changed_tests)}, and was judged without that"
        )
    if verdict and not verdict.passed and ws.paths.check_output.exists():
        found.append(f"its check's output is in {abbreviated(ws.paths.check_output)}")
    found.append(_remark(entry))
    return list(filter(None, found))


def show(ranked: list[RaceEntry]) -> None:
    say()
    output.table(
        _HEADINGS, (_row(*pair) for pair in enumerate(ranked, 1)), _COLOURS, spare=["AGENT"]
    )
    say()
    output.fields(((entry.ws.name, "\n".join(_remarks(entry))) for entry in ranked), say)
    best, verdict = ranked[0], ranked[0].record.verdict
    if not best.can_win and any(entry.is_undecided for entry in ranked):
        say(
            "No winner: the check passes before any work, so it cannot tell who did it.",
            style="bold",
        )
        say(
            "Read each with `sandgate diff -w NAME`, or race with a check that fails until it is done."
        )
        return
    if not best.can_win:
        say("No entry has a change that passes.", style="bold")
        say("After a change to the settings, --continue checks them again. --clear discards them.")
        return
    if verdict and verdict.changed_tests:
        console.warn("landing the winner also lands its changes to the tests, so read those first")
    say(f"{best.ws.name} wins. Nothing has landed yet.", style="bold")
    rows = [
        ("Review", f"sandgate diff{best.ws.flag}"),
        ("Land", _land_command(best)),
        ("Discard the rest", ("sandgate race --clear" if len(ranked) > 1 else "")),
    ]
    output.fields(rows, say)
