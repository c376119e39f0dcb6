"""Puts a workspace's runs, the hosts that it reaches, and its spending into the audit record.

The supervisor does so as they happen. What a killed one has left out is made up for later.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.errors import SandgateError
from sandgate.gateway import usage
from sandgate.gateway.usage import Ledger, Usage
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.workspace import authors
from sandgate.workspace.model import Workspace

# For each run, and for each verdict. An agent must not be able to flood older events out.
MOST_HOSTS = 200
_MOST_COMMITS = 200
_SPENDING_PAUSE = 60
ByModel = dict[str, Usage]


class _Audited(Struct):
    usage: ByModel = {}  # The part of the workspace's ledger that the record has.
    by_run: dict[str, ByModel] = {}  # What each open run has spent of that.


def _ledger(ws: Workspace) -> ByModel:
    return (storage.read_unless_damaged(ws.paths.usage, Ledger) or Ledger()).by_model


def _audited(ws: Workspace) -> _Audited:
    return storage.read_unless_damaged(ws.paths.audited, _Audited) or _Audited()


def _by(open_runs: authors.Runs) -> dict[str, object]:
    return {"runs": list(open_runs), "agent": ", ".join(dict.fromkeys(open_runs.values())) or None}


def record_spending(ws: Workspace) -> None:
    """Add what the workspace has spent since the last time."""
    if _ledger(ws) == _audited(ws).usage:
        return
    with logs.ignoring(OSError, SandgateError), storage.edit(ws.paths.audited, _Audited) as audited:
        ledger, open_runs = _ledger(ws), authors.open_runs(ws.paths)
        for model, now in ledger.items():
            before = audited.usage.get(model, Usage())
            if now == before:
                continue
            # Fewer tokens than before mean that the user has deleted the ledger since.
            spent = usage.total([now if now.tokens < before.tokens else now.since(before)])
            at = ws.paths.usage.stat().st_mtime
            ws.audit("usage", at=at, **_by(open_runs), model=model, usage=spent)
            for run in open_runs:
                of_run = audited.by_run.setdefault(run, {})
                of_run[model] = usage.total([of_run.get(model, Usage()), spent])
        audited.usage = ledger
        audited.by_run = {run: each for run, each in audited.by_run.items() if run in open_runs}


def _end(
    ws: Workspace, run: str, code: int | None, reached: Sequence[str], refused: Sequence[str]
) -> None:
    record_spending(ws)
    open_runs, spent = authors.open_runs(ws.paths), _audited(ws).by_run.get(run, {})
    made = (each for repo in ws.repositories() for each in authors.Authors(repo).made_in(run))
    ws.audit(
        "end",
        run=run,
        agent=open_runs.pop(run, None),
        exit_code=code,
        model=max(spent, key=lambda model: spent[model].tokens, default=None),
        usage=usage.total(spent.values()),
        by_model=spent,
        hosts_reached=reached[:MOST_HOSTS],
        hosts_refused=refused[:MOST_HOSTS],
        commits=list(made)[-_MOST_COMMITS:],
    )
    authors.set_open_runs(ws.paths, open_runs)


def end_abandoned_runs(ws: Workspace) -> None:
    """End the runs whose supervisor was killed. No agent may be running in the workspace."""
    with logs.ignoring(OSError, SandgateError):
        record_spending(ws)
        for run in authors.open_runs(ws.paths):
            last = runs.latest(ws.paths)
            _end(ws, run, None, last.reached if last else [], last.refused if last else [])


class _Hosts(Struct):
    reached: dict[str, None] = {}
    refused: dict[str, None] = {}


class RunAudit:
    """The supervisor's side."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._agents: authors.Runs = {}
        # The hosts of each open run. Those from times when no agent runs are under "".
        self._hosts = {"": _Hosts()}

    def begin(self, run: AgentRun, model: str | None, policies: Sequence[object]) -> str:
        """Returns the run's id."""
        ws, name = self._ws, os.urandom(5).hex()
        self._agents[name], self._hosts[name] = run.agent, _Hosts()
        with logs.ignoring(OSError, SandgateError):
            record_spending(ws)
            authors.set_open_runs(ws.paths, self._agents)
            ws.audit(
                "start",
                run=name,
                agent=run.agent,
                provider=run.model_key or None,
                model=model,
                interactive=run.interactive,
                members=[member.original for member in ws.read_members()],
                policies=policies,
            )
        return name

    def note_host(self, host: str, *, is_refused: bool) -> None:
        is_new = False
        for hosts in (self._hosts[run] for run in self._agents or [""]):
            seen = hosts.refused if is_refused else hosts.reached
            if host not in seen and len(seen) < MOST_HOSTS:
                seen[host], is_new = None, True
        if is_new:
            self._ws.audit("refused" if is_refused else "reached", **_by(self._agents), host=host)

    async def keep_recording_spending(self) -> None:
        while True:
            await asyncio.sleep(_SPENDING_PAUSE)
            await asyncio.to_thread(record_spending, self._ws)

    def end(self, run: str, code: int | None) -> None:
        hosts = self._hosts.pop(run)
        del self._agents[run]
        with logs.ignoring(OSError, SandgateError):
            _end(self._ws, run, code, list(hosts.reached), list(hosts.refused))
