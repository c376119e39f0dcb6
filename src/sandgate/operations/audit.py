"""Reads the audit record: some of its events, the story of one commit, or the spending in it."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from sandgate.base import audit, logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.base.serialization import MALFORMED, Json, from_plain
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.sandbox import run_audit
from sandgate.workspace import lookup


class Run(Struct):
    """The fields are keys of `--json`."""

    run: str
    agent: str | None = None
    provider: str | None = None
    by_model: dict[str, Usage] = {}
    usage: Usage = Usage()
    hosts_reached: list[str] = []
    hosts_refused: list[str] = []


class Story(Struct):
    """What the record knows of one commit."""

    commit: str
    runs: list[Run]  # Those during which it was made.
    events: list[Json]  # Their events, and each push and undo of the commit.


class Day(Struct):
    """The fields are keys of `--json`."""

    project: str
    original: str
    day: str
    usage: Usage


def _read(home: Home, containing: str = "") -> list[Json]:
    for ws in lookup.recorded(home):
        run_audit.record_spending(ws)
    return sorted(audit.read(home, containing), key=lambda event: event["at"])


def events(
    home: Home, original: Path | None, workspace: str | None, seconds: int | None
) -> list[Json]:
    """The events, oldest first. Each argument that is given narrows them."""
    earliest = time.time() - seconds if seconds else 0
    every = _read(home)
    # The runs of a sandbox that had the project as a member are its runs too.
    as_member = {event["run"] for event in every if str(original) in event.get("members", ())}

    def is_about_project(event: Json) -> bool:
        if event.get("original") in (str(original), None):
            return True
        return event["event"] != "push" and not as_member.isdisjoint(_runs_of(event))

    return [
        event
        for event in every
        if event["at"] >= earliest
        and (not original or is_about_project(event))
        and (not workspace or event.get("workspace") == workspace)
    ]


def _usage_in(event: Json) -> Usage:
    with logs.ignoring(*MALFORMED):
        return from_plain(event.get("usage"), Usage)
    return Usage()


def _runs_of(event: Json) -> list[str]:
    return [event["run"]] if "run" in event else list(event.get("runs", ()))


def _summed_up(name: str, of_run: list[Json]) -> Run:
    """This needs no `end`, which a run that is going on or was killed lacks."""
    run = Run(name)
    for event in of_run:
        match event["event"]:
            case "start" | "end":
                run.agent, run.provider = event["agent"], event.get("provider", run.provider)
            case "reached":
                run.hosts_reached.append(event["host"])
            case "refused":
                run.hosts_refused.append(event["host"])
            case "usage":
                earlier = run.by_model.get(event["model"], Usage())
                run.by_model[event["model"]] = usage.total([earlier, _usage_in(event)])
    run.usage = usage.total(run.by_model.values())
    return run


def _mentions(event: Json, start: str) -> dict[str, list[str]]:
    """Each commit of the event whose id begins so, with the runs that made it."""
    found: dict[str, list[str]] = {}
    for commit in event.get("commits", ()):
        if isinstance(commit, str):
            ids, runs = [commit], _runs_of(event)
        else:
            ids, runs = [commit["id"], commit["sandbox_id"] or ""], commit["runs"]
        found |= {each: runs for each in ids if each.startswith(start)}
    return found


def story_of(home: Home, commit: str) -> Story:
    start = commit.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{4,64}", start):
        raise UsageError(f"'{commit}' is not a commit's id", "give at least its first four digits")
    about = [event for event in _read(home, start) if _mentions(event, start)]
    ids = sorted({each for event in about for each in _mentions(event, start)})
    if not ids:
        raise SandgateError(
            f"the audit record has no commit {start}",
            "it has those that agents have made or that have landed, by the ids that they had then",
        )
    if len(ids) > 1:
        raise UsageError(f"{start} could be {len(ids)} commits", "give more of its digits")
    names = dict.fromkeys(run for event in about for run in _mentions(event, start)[ids[0]])
    related = [event for event in about if event["event"] != "end"]
    runs = []
    for name in names:
        of_run = [e for e in _read(home, name) if name in _runs_of(e) and e["event"] != "push"]
        runs.append(_summed_up(name, of_run))
        related += (event for event in of_run if event not in related)
    return Story(ids[0], runs, sorted(related, key=lambda event: event["at"]))


def spending_by_day(home: Home) -> list[Day]:
    """Days are those of this machine's time zone."""
    found = defaultdict[tuple[str, str, str], list[Usage]](list)
    for event in _read(home, '"usage"'):
        if event["event"] == "usage":
            day = time.strftime("%Y-%m-%d", time.localtime(event["at"]))
            found[event["project"], event["original"], day].append(_usage_in(event))
    return [Day(*key, usage.total(parts)) for key, parts in sorted(found.items())]
