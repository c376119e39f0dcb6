"""Describes one workspace, or all of them. The classes' fields are the keys of `--json`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.storage import DamagedRecord
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.operations.commits import base
from sandgate.operations.context import Context
from sandgate.sandbox.client import connection, locking
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.protocol import agenda, runs
from sandgate.sandbox.protocol.control import SandboxInfo
from sandgate.sandbox.protocol.runs import Activity, CheckResult
from sandgate.workspace import hidden, lookup, stamps
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Lead, Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review import status, status_cache, unpushed, unsaved
from sandgate.workspace.review.status import WorkspaceStatus
from sandgate.workspace.review.status_cache import CachedStatus, RunningSandbox
from sandgate.workspace.sync.obstacles import obstacle
from sandgate.workspace.sync.state import UNSAFE
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import conflict_marks, trial_merge
from sandgate.workspace.transfer.conflict_marks import Marks, Waiting

_FRESHNESS_TIMEOUT = 5
_CACHE_READERS = 4  # Threads, each of which mostly waits for git.


class CommitLine(Struct):
    id: str
    subject: str


class Overview(Struct, kw_only=True):
    name: str
    project: str
    original: Path
    path: Path
    base: str
    form: str
    engine: str | None
    agent_name: str
    created: float
    lead: Lead | None  # For a member: the workspace whose sandbox it is in.
    state: Literal["stopped", "up", "running"]
    published: dict[str, int]
    listening: list[int]  # The ports that are open inside.
    wanted_from_host: list[int]  # Ports of localhost that were refused inside, and are open here.
    # About the latest agent run.
    agent: str | None
    exit_code: int | None
    refused: list[str]
    detached: bool  # The agent is running without a terminal.
    usage: Usage
    task: str
    no_commits: bool  # The run has ended, and made no commit.
    queued: int  # How many prompts the agent has yet to take.
    until: CheckResult | None
    # What the agent reports about itself through its hooks.
    activity: Activity | None
    active_at: float | None
    step: str
    # About the work. `ahead` is None only until a running sandbox's supervisor has published it.
    branch: str | None = None
    head: str | None = None
    ahead: int | None = None
    behind: int | None = None
    commits: list[CommitLine] = []
    dirty: list[str] = []
    edit_conflicts: list[str] = []  # Where the user and the agent have changed the same lines.
    warnings: list[str] = []

    @property
    def unpublished(self) -> list[int]:
        return [port for port in self.listening if str(port) not in self.published]


class Listed(Overview, kw_only=True):
    conflicts: list[str]  # Where the unpushed commits and the base branch conflict.
    conflicts_with: dict[str, list[str]]  # The same for each other workspace, by its name.


class Details(Overview, kw_only=True):
    unsaved: list[str]  # All that `rm` would lose.
    elsewhere: list[str]  # Unpushed commits that are not on HEAD.
    complete: bool  # Whether Sandgate could see all of the work.
    damaged: bool
    checked_out: str | None  # The original's branch, where that is not the base.
    base_deleted: bool
    conflicts: list[str]  # Where the unpushed commits and the base branch conflict.
    withheld: list[str]  # The agent's changes that are unsafe to write to the clone.
    snapshots: bool  # The sandbox has snapshots in place of the original's history.
    hidden: list[str]
    history_can_return: bool  # Whether `recreate` would bring the real history back.


class Broken(Struct):
    name: str
    project: str
    path: Path
    created: float
    state: Literal["broken"] = "broken"
    engine: None = None


def overview_of(
    ws: Workspace, sandbox: SandboxInfo | RunningSandbox | None, work: WorkspaceStatus | None
) -> Overview:
    if ws.lead and sandbox:  # The ports are shown with the lead.
        sandbox = RunningSandbox(sandbox.agent, sandbox.commands)
    live = runs.live(ws.paths)
    # The latest run is read second. Otherwise a run that ends between the two reads would look as
    # if it had died.
    run = live or runs.latest(ws.paths)
    has_agenda = ws.paths.agenda.exists()
    is_between_turns = has_agenda and not live and agenda.is_followed(ws.paths)
    overview = Overview(
        name=ws.name,
        project=ws.original.name,
        original=ws.original,
        path=ws.clone,
        base=ws.base,
        form=ws.form,
        engine=ws.engine.url if ws.engine else None,
        agent_name=ws.agent_name,
        created=ws.created,
        lead=ws.lead,
        state="stopped",
        published=sandbox.published if sandbox else {},
        listening=sandbox.listening if sandbox else [],
        wanted_from_host=sandbox.wanted_from_host if sandbox else [],
        agent=run.agent if run else None,
        exit_code=run.exit_code if run else None,
        refused=run.refused if run else [],
        detached=bool(live and (live.detached or live.is_left)),
        usage=usage.of_workspace(ws.paths),
        task=run.task or run.first_prompt if run else "",
        no_commits=bool(run and run.made_commits is False),
        activity=run.shown_activity(is_live=bool(live)) if run else None,
        active_at=run.finished or run.active_at or run.started if run else None,
        step=run.step if run else "",
        queued=len(agenda.read(ws.paths).prompts) if has_agenda else 0,
        until=run.until if run else None,
    )
    if sandbox:
        overview.state = "running" if sandbox.commands else "up"
    if live and live.is_starting:
        overview.state = "running"
    if is_between_turns:
        overview.state, overview.exit_code, overview.no_commits = "running", None, False
        overview.activity = overview.activity and "working"
    if work:
        overview.branch, overview.head = work.branch, work.head
        overview.ahead, overview.behind = len(work.unpushed), work.behind
        overview.commits = [CommitLine(commit.id, commit.subject) for commit in work.unpushed]
        overview.dirty, overview.edit_conflicts = work.uncommitted, work.edit_conflicts
    return overview


def _conflicts(ws: Workspace, work: WorkspaceStatus) -> list[str]:
    # If anything but a conflict stops the merge, a push will report it.
    with logs.ignoring(SandgateError):
        if work.head and work.unpushed:
            return trial_merge.conflicts(ws, work.head, is_behind=bool(work.behind))
    return []


def describe(context: Context, ws: Workspace) -> Details:
    with locking.locked(ws, context.reporter) as running:
        info = running.describe() if running else None
        repo = sync(ws, running, thorough=True)
        found = unsaved.find(repo)
        work = status.of(repo, found.files)
        overview = overview_of(ws, info, work)
        overview.warnings = status.warnings(repo, found)
        if ws.paths.landing_journal.exists():
            overview.warnings.append(f"a push was cut short; `agent-push{ws.flag}` finishes it")
        commits = unpushed.by_ref(repo)
        conflicts, history = _conflicts(ws, work), TransferHistory.load(ws)
    has_original = (ws.original / ".git").exists()
    drift = base.drift(ws) if has_original else None
    hides_nothing = (
        history.uses_snapshots and history.hidden is not None and not hidden.paths(history)
    )
    return Details(
        **structs.asdict(overview),
        unsaved=unsaved.describe(commits, found),
        elsewhere=unpushed.describe(unpushed.without(commits, work.unpushed)),
        complete=not obstacle(repo) and not (repo.state.may_hold_more and not running),
        damaged=bool(repo.state.damage),
        checked_out=drift.current if drift else None,
        base_deleted=bool(drift and drift.is_deleted),
        conflicts=conflicts,
        withheld=repo.state.files.kept_apart(*UNSAFE),
        snapshots=history.uses_snapshots,
        hidden=hidden.paths(history),
        history_can_return=hides_nothing and has_original and not Original.of(ws).partial,
    )


def _published_status(ws: Workspace) -> CachedStatus | None:
    """The status that the supervisor has published, or None if the sandbox is not running.

    If that status is out of date, this waits a few seconds for the supervisor to publish the next.
    """
    if not Control.of(ws):
        return None
    asked_at = time.time()
    while True:
        published = status_cache.read(ws)
        if not published.sandbox:
            return None
        if published.stamp == stamps.of_commits(ws):
            return published
        if published.blocked_at > asked_at or time.time() > asked_at + _FRESHNESS_TIMEOUT:
            return published
        time.sleep(0.02)


def _cached_overview(ws: Workspace, reporter: Reporter) -> Overview | None:
    """The workspace's overview from its cached status, or None if a sync is needed first."""
    if ws.needs_upgrade and not connection.is_supervised(ws):
        return None
    published = _published_status(ws)
    if published and published.problem:
        raise SandgateError(published.problem)
    if published:
        return overview_of(ws, published.sandbox, published.work)
    with locking.locked(ws, reporter) as running:
        work = None if running else status_cache.if_unchanged(ws)
        return overview_of(ws, None, work) if work else None


def _synced_overview(ws: Workspace, reporter: Reporter) -> Overview:
    with locking.locked(ws, reporter) as running:
        if not running:
            return overview_of(ws, None, status_cache.of_stopped(ws))
        repo = sync(ws, running)
        return overview_of(ws, running.describe(), status.of(repo, unsaved.find(repo).files))


def quick_overview(ws: Workspace, reporter: Reporter) -> Overview:
    return _cached_overview(ws, reporter) or _synced_overview(ws, reporter)


def waiting_in(ws: Workspace, found: Overview | Broken | None) -> Waiting | None:
    """None if the workspace has nothing to land, or if its base cannot be read."""
    if isinstance(found, Overview) and found.head and found.commits and found.behind is not None:
        return Waiting(ws, found.head, [commit.id for commit in found.commits], found.behind)
    return None


def _overviews(chosen: list[Workspace], reporter: Reporter) -> Iterator[Overview | Broken]:
    """Read the cached statuses in parallel, and sync the workspaces that have none.

    Syncs run on this thread, because only here does Ctrl-C give them a chance to clean up.
    """
    pool = ThreadPoolExecutor(_CACHE_READERS)
    try:
        for ws, cached in [(ws, pool.submit(_cached_overview, ws, reporter)) for ws in chosen]:
            try:
                yield cached.result() or _synced_overview(ws, reporter)
            except (SandgateError, OSError) as error:
                reason = error.summary if isinstance(error, SandgateError) else error
                reporter.warn(f"{ws.slug}: {reason}")
                yield Broken(ws.name, ws.original.name, ws.clone, ws.created)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a lock.


def _listed(found: Overview | Broken, marks: Marks) -> Listed | Broken:
    if isinstance(found, Broken):
        return found
    fields = structs.asdict(found)
    return Listed(**fields, conflicts=marks.with_base, conflicts_with=marks.with_others)


def list_all(context: Context, *, only_project: bool = False) -> list[Listed | Broken]:
    """Describe every workspace, or only the project's.

    A running workspace needs no lock and no git, since its supervisor has published its status.
    """
    chosen = context.project_workspaces() if only_project else lookup.every(context.home)
    pairs = list(zip(chosen, _overviews(chosen, context.reporter), strict=True))
    waiting = filter(None, (waiting_in(*pair) for pair in pairs))
    marks = conflict_marks.find(waiting, context.reporter)
    found = [_listed(each, marks.get(ws.slug, Marks())) for ws, each in pairs]
    for slug, problem in lookup.unreadable(context.home).items():
        if only_project and context.project and not lookup.may_belong(slug, context.project):
            continue
        advice = f"; {problem.hint}" if isinstance(problem, SandgateError) else ""
        if isinstance(problem, DamagedRecord):
            advice = f"; `sandgate status` in its project repairs it, and `rm -w {slug}` removes it"
        context.reporter.warn(f"{slug}: {problem}{advice}")
        folder = context.home.workspace(slug).folder
        found.append(Broken(slug, "?", folder, folder.stat().st_mtime))
    return found
