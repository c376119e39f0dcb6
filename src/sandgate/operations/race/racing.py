"""Begins a race, sees it to its end, and clears its losers. It lands nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from sandgate.agents import registry
from sandgate.base import locks
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.text import count
from sandgate.gateway.metering import shared_cap
from sandgate.operations.commits import judging
from sandgate.operations.context import Context
from sandgate.operations.race import entries, verdicts
from sandgate.operations.race.entries import RaceEntry, Record, Rules
from sandgate.operations.running import choosing, model_choice, runs, tasks, turns
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import Task
from sandgate.operations.workspaces import init
from sandgate.operations.workspaces.remove import Cleared, remove
from sandgate.sandbox.client import locking
from sandgate.workspace.original import Original

MOST_ENTRIES = 20


def _names(number: int, agents: Sequence[str]) -> list[str]:
    names, seen = [], Counter[str]()
    for agent in agents:
        word = "-".join(re.findall(r"[a-z0-9]+", agent.lower()[:24]))
        seen[word] += 1
        names.append(f"race{number}-{word}" + (f"-{seen[word]}" if seen[word] > 1 else ""))
    return names


def _next_number(context: Context) -> int:
    taken = (re.match(r"race(\d+)-", ws.name) for ws in context.project_workspaces())
    return max((int(found[1]) for found in taken if found), default=0) + 1


def prepare(
    context: Context, agents: Sequence[str], rules: Rules, choices: Sequence[tuple[str, str]]
) -> list[RaceEntry]:
    """Make a workspace for each agent, whose provider and model are in `choices`.

    Nothing is made if an agent's name is unknown, or if it cannot work with those.
    """
    if len(agents) > MOST_ENTRIES:
        raise UsageError(f"a race has at most {MOST_ENTRIES} entries", "name fewer agents")
    settings = context.settings().settings
    agents = [registry.get(settings, name).name for name in agents]
    for agent, (provider, model) in zip(agents, choices, strict=True):
        model_choice.settle(context.home, settings, registry.get(settings, agent), provider, model)
    found = []
    context.home.make(context.home.locks)
    with locks.hold_while_alive(context.home.race_lock):
        number = _next_number(context)
        for place, (agent, name) in enumerate(zip(agents, _names(number, agents), strict=True)):
            provider, model = choices[place]
            record = Record(
                race=number, place=place, agent=agent, rules=rules, provider=provider, model=model
            )
            found.append(RaceEntry(init.make_quietly(context, name), record))
            found[-1].save()
    shared_cap.share([entry.ws for entry in found])
    left_behind = Original.of(found[0].ws).uncommitted()
    if left_behind:
        context.reporter.note(
            f"the entries lack your {count(len(left_behind), 'uncommitted file')}"
        )
    return found


def latest(context: Context) -> list[RaceEntry]:
    every = entries.among(context.project_workspaces())
    if not every:
        raise SandgateError("this project has no race", "see `sandgate race --help`")
    return [entry for entry in every if entry.record.race == every[-1].record.race]


def choice_of(context: Context, entry: RaceEntry) -> ChosenAgent:
    record = entry.record
    return choosing.choose(
        context,
        record.agent,
        entry.ws.name,
        None,
        resume=False,
        provider=record.provider,
        model=record.model,
    )


def _start(context: Context, entry: RaceEntry) -> None:
    rules = entry.record.rules
    task = Task(prompt=rules.prompt, extra=rules.extra, detach=True, here=False, until=rules.until)
    tasks.run(context, choice_of(context, entry), task, lambda given: None)
    context.reporter.tell(f"{entry.ws.name} is running on {entry.ws.base}.")


def _judge(starts: dict[str, bool], context: Context, entry: RaceEntry) -> None:
    context.reporter.tell(f"{entry.ws.name} has ended. Judging it...")
    record = entry.record
    before, record.verdict, record.has_lost = record.verdict, None, False
    record.verdict = verdicts.reach(context, entry.ws, record.rules, before, starts)
    record.is_kept |= bool(before and before.stamp != record.verdict.stamp)
    entry.save()


def _attempt(
    context: Context, entry: RaceEntry, step: Callable[[Context, RaceEntry], None]
) -> None:
    """One entry's failure must not stop the others."""
    try:
        step(context, entry)
    except (SandgateError, OSError) as error:
        entry.problem = error.summary if isinstance(error, SandgateError) else str(error)


def run(context: Context, field: list[RaceEntry]) -> list[RaceEntry]:
    """Start the entries that have not run, judge each as it ends, and return them best first.

    This also continues a race that was interrupted.
    """
    for entry in field:
        if not entry.run:
            _attempt(context, entry, _start)
    unjudged = {entry.ws.slug: entry for entry in field if entry.run}
    judge = partial(_judge, {})
    while unjudged:
        ended = runs.wait_for_any([entry.ws for entry in unjudged.values()])
        if runs.is_left_hanging(ended):
            turns.take_up_again(context, ended)
        else:
            _attempt(context, unjudged.pop(ended.slug), judge)
    ranked = sorted(field, key=entries.rank)
    for entry in ranked:
        record = entry.record
        record.is_kept |= entry is ranked[0] and entry.can_win
        # Work that could not be judged has not lost.
        is_judged = bool(record.verdict or not entry.run) and not entry.is_undecided
        record.has_lost = is_judged and not record.is_kept
        if entry.ws.paths.record.exists():
            entry.save()
    return ranked


def _refuse_if_changed(context: Context, entry: RaceEntry) -> None:
    ws, verdict = entry.ws, entry.record.verdict
    with locking.locked(ws) as running:
        if running:
            raise SandgateError("its sandbox is running")
    work = judging.work_of(context, ws)
    is_whole = all(each.is_whole for each in work)
    if not verdict or verdict.stamp != judging.stamp_of(work) or not is_whole:
        raise SandgateError("it has work that the race did not judge")


def _discard(context: Context, entry: RaceEntry) -> None:
    remove(
        context, entry.ws, discard_work=True, on_losses=lambda _: _refuse_if_changed(context, entry)
    )


def clear(context: Context, confirm: Callable[[list[str]], None]) -> Cleared:
    """Discards the work that lost, in each of the project's races, and no other work."""
    every, cleared = entries.among(context.project_workspaces()), Cleared([], {})
    losers = [entry for entry in every if entry.record.has_lost and not runs.is_live(entry.ws)]
    for entry in every:
        if entry not in losers:
            reason = (
                "it has won, or has changed since" if entry.record.is_kept else "it is not decided"
            )
            cleared.kept[entry.ws.name] = [reason]
    if losers:
        confirm([entry.ws.name for entry in losers])
    for entry in losers:
        try:
            _discard(context, entry)
        except SandgateError as error:
            cleared.kept[entry.ws.name] = [error.cause]
        else:
            cleared.removed.append(entry.ws.name)
    return cleared
