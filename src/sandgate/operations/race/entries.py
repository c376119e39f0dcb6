"""The record that makes a workspace an entry of a race, and the ranking of entries."""

from __future__ import annotations

import math

from msgspec import Struct

from sandgate.base import storage
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.agenda import Until
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.workspace.model import Workspace


class Rules(Struct, frozen=True, kw_only=True):
    """What all the entries of a race have in common."""

    prompt: str
    check: str
    timeout: int  # For one check.
    extra: list[str] = []  # Arguments for each agent.
    tests: list[str] = []  # Patterns for test files, in addition to the usual ones.
    until: Until | None = None


class Verdict(Struct, frozen=True, kw_only=True):
    stamp: str  # The stamp of the work that was judged.
    settings_stamp: str
    passed: bool
    changed_tests: list[str]
    files: int
    lines: int
    has_uncommitted: bool
    remark: str = ""  # A possible reason for a failed check, other than the entry's work.
    # Whether the check also passes without the entry's work. That is tried only if the entry
    # passed.
    passes_untouched: bool | None = None


class Record(Struct, kw_only=True):
    race: int
    place: int  # The entry's position among the agents that the user named.
    agent: str
    rules: Rules
    provider: str = ""
    model: str = ""
    verdict: Verdict | None = None
    has_lost: bool = False
    is_kept: bool = False  # The entry has won once, or its work has changed since it was judged.


class RaceEntry(Struct):
    ws: Workspace
    record: Record
    problem: str = ""  # Why the entry could not be started or judged.

    @property
    def run(self) -> AgentRun | None:
        return runs.latest(self.ws.paths)

    @property
    def seconds(self) -> float | None:
        run = self.run
        return round(run.finished - run.started, 2) if run and run.finished else None

    @property
    def can_win(self) -> bool:
        verdict = self.record.verdict
        return bool(verdict and verdict.passed and verdict.files and not verdict.passes_untouched)

    @property
    def is_undecided(self) -> bool:
        """Whether the entry has work, but the check passes without it and so proves nothing."""
        verdict = self.record.verdict
        return bool(verdict and verdict.files and verdict.passes_untouched)

    def save(self) -> None:
        storage.write(self.ws.paths.race_entry, self.record)


def among(workspaces: list[Workspace]) -> list[RaceEntry]:
    records = ((ws, storage.read_unless_damaged(ws.paths.race_entry, Record)) for ws in workspaces)
    found = [RaceEntry(ws, record) for ws, record in records if record]
    return sorted(found, key=lambda entry: (entry.record.race, entry.record.place))


def rank(entry: RaceEntry) -> tuple[float, ...]:
    """The key by which entries are sorted, best first. An agent's own claims play no part."""
    verdict, run = entry.record.verdict, entry.run
    if not verdict or not run:
        return (math.inf,)
    return (
        not entry.can_win,
        not verdict.passed,
        bool(verdict.changed_tests),
        not verdict.files,
        run.exit_code != 0,
        verdict.lines,
        math.inf if run.usage.usd is None else run.usage.usd,
        entry.seconds or math.inf,
    )
