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
from sandgate.workspace.sync.state import (
    UNSAFE,
    Damaged,
    Following,
    Phase,
    State,
    UnsyncedReason,
    Waiting,
)

_MOST_ROUNDS = 3
_LONGEST_GIT_COMMAND = 3  # Seconds. An index.lock that is older than this is taken to be stale.
_MANY_DELETIONS, _LONGEST_DELETING = 10, 30
_BLOCKED = (UnsyncedReason.BLOCKED_IN_CLONE, UnsyncedReason.BLOCKED_INSIDE)


class _CloneReading(Struct, frozen=True):
    side: Side
    one_way: dict[str, str]  # The refs that go to the agent, and never come back.
    edits: list[Change]  # The changes to the clone's files since they were last read.


def _wait_for_users_git(ws: Workspace) -> None:
    with suppress(FileNotFoundError):
        since = (ws.git_dir / "index.lock").stat().st_mtime
        deadline = min(since, time.time()) + _LONGEST_GIT_COMMAND
        while (ws.git_dir / "index.lock").exists() and time.time() < deadline:
            time.sleep(0.01)


def _once_deleting_is_over(repo: AgentRepo, clone: CloneFiles, files: str) -> str:
    """Wait while many of the clone's files are disappearing, and return the tree that is left.

    The user may be removing the whole clone, which must not be synced as an edit. In that case the
    git dir soon goes too, and the sync fails.
    """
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


def _read_clone(repo: AgentRepo, clone: CloneFiles) -> _CloneReading:
    """Read the clone's refs and files.

    If the user's git changes HEAD or the index meanwhile, read them again, so as not to see half of
    a checkout.
    """
    for _ in range(_MOST_ROUNDS):
        _wait_for_users_git(repo.ws)
        head = ref_store.head_of(repo.git)
        files = _once_deleting_is_over(repo, clone, clone.snapshot(repo.state.files.clone))
        if not refs.operation_in_progress(os.listdir(repo.git.git_dir)):
            files = safe_clone.undo_what_git_wrote(repo, clone, files)
        _wait_for_users_git(repo.ws)
        host, one_way = ref_store.read(repo.git)
        if host.head == head and not clone.has_users_index_changed:
            break
    edits = objects.changes(repo.git, repo.state.files.clone, files)
    return _CloneReading(Side(host, files, clone.unreadable), one_way, edits)


def _ask_agent(repo: AgentRepo, *, survey: bool) -> Report:
    assert repo.inside
    report = agent_report.ask(repo.ws, repo.inside, survey=survey, shown=repo.state.shown.paths)
    repo.has_lfs = report.has_lfs
    return report


def _offer(state: State, report: Report) -> Offer:
    if not report.listing:
        return Offer(state.branches.agreed, damage=offer.UNREADABLE)
    return offer.from_listing(report.listing, state.branches.agreed)


def _phase(state: State, offered: Offer | None, in_clone: str) -> Phase:
    """Decide the phase of this sync.

    `in_clone` names the git operation that is under way in the clone, if any. `offered` is None for
    a stopped sandbox, whose side is taken to be as it was last seen.
    """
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
    """Remember the clone's previous ignore rules, unless the user wrote the new ones by hand.

    A .gitignore that is gone, or whose content the agent has had, may come from a checkout or a
    stash.
    """
    rules = [change.new for change in edits if former_rules.is_ignore_file(change.path)]
    if rules and (None in rules or private.has_had(repo, (each.id for each in rules if each))):
        former_rules.remember(repo, repo.state.files.clone)


def _save_users_edits(repo: AgentRepo, look: _CloneReading, kept_out: Collection[str]) -> None:
    """Make a checkpoint of the user's edits in the clone.

    At withheld paths, and at the private paths `kept_out`, the checkpoint has the agent's versions.
    """
    host, edits, files = look.side, look.edits, repo.state.files
    if edited := {change.path for change in edits}.difference(kept_out):
        withheld = [
            path for path in files.kept_apart(*UNSAFE, UnsyncedReason.CLASH) if path not in edited
        ]
        others = [*withheld, *kept_out]
        agents = dict.fromkeys(others) | objects.entries_at(repo.git, files.sample.tree, others)
        saving.users_files(repo, host.refs, objects.edit_tree(repo.git, host.files, agents), edited)
        safe_clone.note_users_versions(repo, edits)
    repo.update_files(clone=host.files)


def _copy_work_while_waiting(repo: AgentRepo, offered: Offer, report: Report) -> None:
    """During a rebase or the like, copy the agent's work out, but move no branch or file."""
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
    """Write the planned files to the sandbox, and return the paths that it did not take.

    The agent's refs move too, unless `one_way` is None.
    """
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
    """Drop the user's private files from Sandgate's index, once the clone's rules ignore them."""
    own = [
        p
        for p, each in planned.paths.items()
        if each.apart == UnsyncedReason.PRIVATE and not each.agent
    ]
    clone.record(dict.fromkeys(ignored_among(repo.git, own)))


def _plan_and_apply(
    repo: AgentRepo, clone: CloneFiles, before: State, look: _CloneReading, agent: Side
) -> bool:
    """Plan a sync and carry it out.

    Returns whether it changed the clone's ignore rules. `before` is the state in which the last
    sync ended.
    """
    host = look.side
    facts = apply_plan.GitFacts(repo, host)
    planned = plan(before, host, agent, facts)
    target = planned.refs.target
    kept_out = {path for path, each in planned.paths.items() if each.is_private}
    _save_users_edits(repo, look, kept_out)
    # While the sandbox is stopped, the agent's branches still hold any commits that the user's
    # branches have dropped.
    if repo.inside:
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
    """Do one round of a sync.

    Returns whether the ignore rules changed, in which case another round may see different files.
    """
    before, clone = repo.state, CloneFiles(repo.git)
    # Each side reads all its files, so the two run in parallel.
    with ThreadPoolExecutor(1) as pool:
        asking: Future[Report] | None = None
        if repo.inside:
            asking = pool.submit(_ask_agent, repo, survey=thorough)
        look = _read_clone(repo, clone)
        report = asking.result() if asking else None
    offered = _offer(before, report) if report else None
    repo.update(
        phase=_phase(before, offered, refs.operation_in_progress(os.listdir(repo.git.git_dir)))
    )
    if report:
        repo.update_branches(clone_failure=None, agent_failure=None)
    if report and report.survey:
        repo.update(survey=report.survey)
    _note_changed_rules(repo, look.edits)
    if repo.state.waiting:
        if look.edits and repo.state.waiting.side == "agent":
            waiting = objects.changes(repo.git, before.files.base, look.side.files)
            _save_users_edits(repo, look, private.private_paths(repo, waiting))
        if report and offered:
            _copy_work_while_waiting(repo, offered, report)
        return False
    agent_refs = before.branches.agreed
    if report and offered:
        agent_refs = branches.accept(repo, offered.refs, report.work)
        _take_sample(repo, report, agent_refs.head)
    files = repo.state.files
    agent = Side(agent_refs, files.sample.tree, files.unreadable)
    has_new_rules = _plan_and_apply(repo, clone, before, look, agent)

    if report and report.shown:
        shown.copy_out(repo, clone, report.shown)
    if report and offered and thorough:
        branches.take_extras(repo, offered, report.staged)
    if not repo.state.damage:
        submodules.place(repo, look.one_way.get(ref_store.SUBMODULES))
        branches.set_upstream(repo)
    return has_new_rules


def _is_worth_retrying(repo: AgentRepo, before: State) -> bool:
    """Whether another round may succeed, since a new obstacle may have been a concurrent write."""
    state, was = repo.state, before.files.apart
    if any(why in _BLOCKED and was.get(path) != why for path, why in state.files.apart.items()):
        return True
    refused, failure = state.branches.refused, state.branches.clone_failure
    is_sample_alone = list(refused) == [UNCOMMITTED] and not failure
    is_new = refused != before.branches.refused
    return bool(repo.inside) and is_new and (is_sample_alone or bool(failure))


def run(repo: AgentRepo, *, thorough: bool = False) -> AgentRepo:
    """Sync the two sides.

    `thorough` also takes the agent's stashes, index and other refs, and makes a survey.
    """
    first = repo.state
    try:
        checkout.recover_on_host(repo)
        for _ in range(_MOST_ROUNDS):
            before = repo.state
            has_new_rules = _sync_once(repo, thorough=thorough)
            is_following = isinstance(repo.state.phase, Following)
            was_undone = is_following and checkout.recover_inside(repo)
            if not (was_undone or has_new_rules or _is_worth_retrying(repo, before)):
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
