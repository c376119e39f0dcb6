"""A sync: look at both sides, plan, and act. Callers hold the workspace's lock."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct

from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import Runner
from sandgate.git.objects import Change
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import (
    agent_report,
    apply_plan,
    branches,
    checkout,
    former_rules,
    housekeeping,
    offer,
    private,
    review_copies,
    safe_clone,
    saving,
    shown,
    submodules,
)
from sandgate.workspace.sync.agent_repo import EVERYTHING, UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.agent_report import Report
from sandgate.workspace.sync.clone_files import CloneFiles, ignored_among
from sandgate.workspace.sync.offer import Offer
from sandgate.workspace.sync.plan import Side, SyncPlan, plan
from sandgate.workspace.sync.quarantine import OverLimit
from sandgate.workspace.sync.state import UNSAFE, Apart, Damaged, Following, Phase, State, Waiting

_MOST_ROUNDS = 3
_LONGEST_GIT_COMMAND = 3  # Seconds. A lock that is older than this was left behind.
_MANY_DELETIONS, _LONGEST_DELETING = 10, 30
_BLOCKED = (Apart.BLOCKED_IN_CLONE, Apart.BLOCKED_INSIDE)


class _CloneLook(Struct, frozen=True):
    side: Side
    one_way: dict[str, str]  # The refs that go to the agent, and never come back.
    edits: list[Change]  # Since the last look.


def _wait_for_users_git(ws: Workspace) -> None:
    with suppress(FileNotFoundError):
        since = (ws.git_dir / "index.lock").stat().st_mtime
        deadline = min(since, time.time()) + _LONGEST_GIT_COMMAND
        while (ws.git_dir / "index.lock").exists() and time.time() < deadline:
            time.sleep(0.01)


def _once_deleting_is_over(repo: AgentRepo, clone: CloneFiles, files: str) -> str:
    """The user may be removing the whole clone, which is no edit. Then its git dir goes too."""
    last, deadline = repo.state.files.clone, time.monotonic() + _LONGEST_DELETING
    while time.monotonic() < deadline:
        if (
            sum(not change.new for change in objects.changes(repo.git, last, files))
            < _MANY_DELETIONS
        ):
            break
        time.sleep(0.1)
        last, files = files, clone.snapshot(files)
    return files


def _look_at_clone(repo: AgentRepo, clone: CloneFiles) -> _CloneLook:
    """A checkout is seen whole, or not at all."""
    for _ in range(_MOST_ROUNDS):
        _wait_for_users_git(repo.ws)
        head = ref_store.head_of(repo.git)
        files = _once_deleting_is_over(repo, clone, clone.snapshot(repo.state.files.clone))
        if not refs.under_way(os.listdir(repo.git.git_dir)):
            files = safe_clone.undo_what_git_wrote(repo, clone, files)
        _wait_for_users_git(repo.ws)
        host, one_way = ref_store.read(repo.git)
        if host.head == head and not clone.has_users_index_changed:
            break
    edits = objects.changes(repo.git, repo.state.files.clone, files)
    return _CloneLook(Side(host, files, clone.unreadable), one_way, edits)


def _ask_agent(repo: AgentRepo, *, survey: bool) -> Report:
    assert repo.inside
    report = agent_report.ask(repo.ws, repo.inside, survey=survey, shown=repo.state.shown.paths)
    repo.has_lfs = report.has_lfs
    return report


def _offer(state: State, report: Report) -> Offer:
    if not report.listing:
        return Offer(state.branches.agreed, damage=offer.CLOSED)
    return offer.from_listing(report.listing, state.branches.agreed)


def _phase(state: State, offered: Offer | None, in_clone: str) -> Phase:
    """`in_clone` is the operation that is under way there. A stopped sandbox stays as it was."""
    if offered and offered.busy:
        return Waiting("agent", offered.busy, offered.busy_tip)
    if not offered and state.waiting and state.waiting.side == "agent":
        return state.phase
    if in_clone:
        return Waiting("clone", in_clone)
    damage = offered.damage if offered else state.damage
    return Damaged(damage) if damage else Following()


def _take_sample(repo: AgentRepo, report: Report, head: str) -> None:
    if UNCOMMITTED not in repo.state.branches.refused:
        saving.new_sample(repo, report.work, head)
        repo.update_files(unreadable=report.missed)


def _note_changed_rules(repo: AgentRepo, edits: list[Change]) -> None:
    """Rules that the user has not written come with a checkout or a stash."""
    rules = [change.new for change in edits if former_rules.is_ignore_file(change.path)]
    if rules and (None in rules or private.has_had(repo, (each.id for each in rules if each))):
        former_rules.remember(repo, repo.state.files.clone)


def _save_users_edits(repo: AgentRepo, look: _CloneLook, kept_out: Collection[str]) -> None:
    """The checkpoint also has the agent's files that are withheld from the clone."""
    host, edits, files = look.side, look.edits, repo.state.files
    if edited := {change.path for change in edits}.difference(kept_out):
        withheld = [path for path in files.kept_apart(*UNSAFE, Apart.CLASH) if path not in edited]
        others = [*withheld, *kept_out]
        agents = dict.fromkeys(others) | objects.entries_at(repo.git, files.sample.tree, others)
        saving.users_files(repo, host.refs, objects.edit_tree(repo.git, host.files, agents), edited)
        safe_clone.note_users_versions(repo, edits)
    repo.update_files(clone=host.files)


def _wait_out(repo: AgentRepo, offered: Offer, report: Report) -> None:
    """Nothing moves, but the agent's work is still copied."""
    repo.update_branches(refused={})
    branches.take_extras(
        repo, offered, report.staged if report.survey else repo.state.branches.staged
    )
    state, waiting = repo.state, repo.state.waiting
    if waiting and waiting.tip not in state.branches.extras.values():
        repo.update(phase=waiting.but(tip=None))
    repo.update_branches(refused=state.branches.refused | repo.take({UNCOMMITTED: report.work}))
    _take_sample(repo, report, offered.refs.head)


def _send(repo: AgentRepo, planned: SyncPlan, one_way: dict[str, str] | None) -> set[str]:
    """Without `one_way`, no ref moves. Returns the paths that the agent's side did not take."""
    changes = planned.to_agent
    refused = apply_plan.write_inside(repo, changes)
    if one_way is not None:
        branches.move_agent(repo, planned.refs.target, one_way)
    if not changes:
        return refused
    report = _ask_agent(repo, survey=False)
    if repo.take({UNCOMMITTED: report.work}):
        return {change.path for change in changes}
    saving.new_sample(repo, report.work, repo.state.branches.agreed.head)
    # A file that the sandbox's git overlooks would seem to have been deleted by the agent.
    arrivals = [change.path for change in changes if change.new]
    seen = objects.entries_at(repo.git, repo.state.files.sample.tree, arrivals)
    return refused | apply_plan.still_inside(repo, set(arrivals) - seen.keys())


def _forget_ignored(repo: AgentRepo, clone: CloneFiles, planned: SyncPlan) -> None:
    """A file of the user's that has come to be ignored needs no more watching."""
    own = [p for p, each in planned.paths.items() if each.apart == Apart.PRIVATE and not each.agent]
    clone.record(dict.fromkeys(ignored_among(repo.git, own)))


def _follow(
    repo: AgentRepo, clone: CloneFiles, before: State, look: _CloneLook, agent: Side
) -> bool:
    """`before` is the state in which the last sync ended. Returns whether ignore rules have changed."""
    host = look.side
    facts = apply_plan.GitFacts(repo, host)
    planned = plan(before, host, agent, facts)
    target = planned.refs.target
    kept_out = {path for path, each in planned.paths.items() if each.is_private}
    _save_users_edits(repo, look, kept_out)
    if repo.inside:  # Until then, the agent's branches hold what the user's have left.
        branches.keep_left_behind(repo, host.refs, planned.refs)

    may_send = bool(repo.inside) and UNCOMMITTED not in repo.state.branches.refused
    to_clone = planned.to_clone
    if to_clone or (may_send and planned.to_agent):
        repo.update_files(is_writing=True)
        repo.save()
    refused_in_clone = apply_plan.write_to_clone(repo, clone, to_clone)
    has_moved = branches.move_clone(repo, host.refs, agent.refs, target)
    refused_inside = None
    if may_send:
        may_move = has_moved and not repo.state.damage
        refused_inside = _send(repo, planned, look.one_way if may_move else None)
    apply_plan.record(
        repo,
        planned,
        planned_from=agent.files,
        refused_in_clone=refused_in_clone,
        refused_inside=refused_inside,
    )
    _forget_ignored(repo, clone, planned)
    safe_clone.update_guard(repo, repo.state.files.apart, target.commit)
    review_copies.update(repo, repo.state.files.apart)
    written = (change.path for change in to_clone if change.path not in refused_in_clone)
    return any(map(former_rules.is_ignore_file, written))


def _sync_once(repo: AgentRepo, *, thorough: bool) -> bool:
    """Returns whether new ignore rules may show other files than it has seen."""
    before, clone = repo.state, CloneFiles(repo.git)
    with ThreadPoolExecutor(1) as pool:  # Each side reads all of its files, so they do it at once.
        asking: Future[Report] | None = None
        if repo.inside:
            asking = pool.submit(_ask_agent, repo, survey=thorough)
        look = _look_at_clone(repo, clone)
        report = asking.result() if asking else None
    offered = _offer(before, report) if report else None
    repo.update(phase=_phase(before, offered, refs.under_way(os.listdir(repo.git.git_dir))))
    if report:
        repo.update_branches(clone_failure=None, agent_failure=None)
    if report and report.survey:
        repo.update(survey=report.survey)
    _note_changed_rules(repo, look.edits)
    if repo.state.waiting:
        if look.edits and repo.state.waiting.side == "agent":
            waiting = objects.changes(repo.git, before.files.base, look.side.files)
            _save_users_edits(repo, look, private.among(repo, waiting))
        if report and offered:
            _wait_out(repo, offered, report)
        return False
    agent_refs = before.branches.agreed
    if report and offered:
        agent_refs = branches.accept(repo, offered.refs, report.work)
        _take_sample(repo, report, agent_refs.head)
    files = repo.state.files
    agent = Side(agent_refs, files.sample.tree, files.unreadable)
    has_new_rules = _follow(repo, clone, before, look, agent)

    if report and report.shown:
        shown.copy_out(repo, clone, report.shown)
    if report and offered and thorough:
        branches.take_extras(repo, offered, report.staged)
    if not repo.state.damage:
        submodules.place(repo, look.one_way.get(ref_store.SUBMODULES))
        branches.set_upstream(repo)
    return has_new_rules


def _may_do_better(repo: AgentRepo, before: State) -> bool:
    """Whether something that stood in the way may have been only a write of the same moment."""
    state, was = repo.state, before.files.apart
    if any(why in _BLOCKED and was.get(path) != why for path, why in state.files.apart.items()):
        return True
    refused, failure = state.branches.refused, state.branches.clone_failure
    is_sample_alone = list(refused) == [UNCOMMITTED] and not failure
    is_new = refused != before.branches.refused
    return bool(repo.inside) and is_new and (is_sample_alone or bool(failure))


def run(repo: AgentRepo, *, thorough: bool = False) -> AgentRepo:
    """`thorough` also looks at the agent's stashes, index and other hiding places."""
    first = repo.state
    try:
        checkout.recover_on_host(repo)
        for _ in range(_MOST_ROUNDS):
            before = repo.state
            has_new_rules = _sync_once(repo, thorough=thorough)
            is_following = isinstance(repo.state.phase, Following)
            was_undone = is_following and checkout.recover_inside(repo)
            if not (was_undone or has_new_rules or _may_do_better(repo, before)):
                break
        if thorough and repo.inside and not repo.state.damage:
            edited = submodules.edits_inside(repo)
            repo.update(survey=repo.state.survey.but(submodule_edits=edited))
        repo.save()
        housekeeping.tidy(repo, has_new_files=repo.state.files != first.files)
    except OverLimit as error:
        repo.update_branches(refused={EVERYTHING: error.cause})
    finally:
        repo.save()
    return repo


def sync(ws: Workspace, runner: Runner | None, *, thorough: bool = False) -> AgentRepo:
    return run(AgentRepo(ws.reread(), runner), thorough=thorough)


def has_clone_changed(repo: AgentRepo) -> bool:
    """Whether a sync could have anything to do, even if the agent has changed nothing."""
    state, files = repo.state, repo.state.files
    troubles = (state.branches.refused, state.branches.clone_failure, state.branches.agent_failure)
    unfinished = (
        files.is_writing,
        files.merged != files.sample.tree,
        checkout.interrupted(repo.ws),
    )
    if any(troubles) or any(unfinished) or not isinstance(state.phase, Following):
        return True
    if state.shown.paths and not state.shown.sample:
        return True
    if ref_store.read(repo.git) != (state.branches.agreed, state.given.refs):
        return True
    return (
        bool(files.kept_apart(*_BLOCKED))
        or CloneFiles(repo.git).snapshot(files.clone) != files.clone
    )
