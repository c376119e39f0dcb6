"""Keeps the clone's branches and the agent's in step. Callers hold the workspace's lock."""

from __future__ import annotations

import functools
import os

from sandgate.errors import SandgateError
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import GitError, HostGit, Runner
from sandgate.git.refs import Refs
from sandgate.text import printable
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import checkout, housekeeping, restart, submodules, tracking
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo, Damaged
from sandgate.workspace.sync.offer import Offer
from sandgate.workspace.sync.quarantine import OverLimit

EXTRAS = "refs/sandgate/agent/"
EVERYTHING = "the agent's work"
STAGED = "staged files"
_MOST_NAMED = 5


def open_agent_repo(ws: Workspace, runner: Runner | None) -> AgentRepo:
    if not runner and ws.paths.restart_journal.exists():
        restart.finish(ws)
    ws = ws.reread()  # Its form may have changed while the caller waited for the lock.
    return restart.repo_class(ws)(ws, runner)


def needs_look_inside(ws: Workspace, runner: Runner | None) -> bool:
    """Whether a stopped sandbox may hold work that only a running one would show."""
    return not runner and open_agent_repo(ws, None).needs_survey()


def _can_read_agent(repo: AgentRepo) -> bool:
    return bool(repo.inside) or repo.ws.form == "shared"


def _accepted(repo: AgentRepo, offer: Offer) -> tuple[Refs, str | None]:
    """The offer, with each refused ref standing where it was last agreed."""
    state = repo.state
    # Only so many tips get a close look, so those that are written to the clone go first.
    head_name = offer.refs.head if offer.refs.attached else "HEAD"
    shown = {head_name: offer.refs.commit, UNCOMMITTED: offer.work}
    tips = {name: tip for name, tip in shown.items() if tip} | offer.refs.tips
    if _can_read_agent(repo):
        state.refused = repo.take(tips)
    branches = {
        name: tip
        for name, offered in offer.refs.branches.items()
        if (tip := state.agreed.branches.get(name) if name in state.refused else offered)
    }
    head = offer.refs.head
    if head_name in state.refused:
        state.refused["HEAD"] = state.refused.get(head) or state.refused["HEAD"]
        head = state.agreed.head
    return Refs(head, branches), None if UNCOMMITTED in state.refused else offer.work


def _take_extras(repo: AgentRepo, offer: Offer) -> None:
    """Copy what hides outside the branches, so that it can be counted, and outlive the agent."""
    state = repo.state
    if offer.extras is None:
        return
    wanted = {name: tip for name, tip in offer.extras.items() if state.given.get(name) != tip}
    if state.busy:
        wanted |= offer.refs.tips
    if offer.damage:  # What it seems to have dropped may only be unreadable.
        wanted |= {f"{tip[:7]}": tip for tip in state.extras.values() if tip not in wanted.values()}
    staged = offer.survey.staged if offer.survey and not offer.damage else state.staged
    if (wanted, staged) == (state.extras, state.staged):
        return
    refused = repo.take(wanted | ({STAGED: staged} if staged else {}))
    state.refused |= refused
    state.extras = {name: tip for name, tip in wanted.items() if name not in refused}
    state.staged = None if STAGED in refused else staged
    pinned = {EXTRAS + tip: tip for tip in (*state.extras.values(), state.staged) if tip}
    ref_store.assign(repo.git, ref_store.all_refs(repo.git, EXTRAS), pinned)


def _held_back(repo: AgentRepo, agent: Refs, target: Refs, moved: ref_store.Moved) -> None:
    """The user moved a ref meanwhile, or it is locked, or this disk cannot hold its name."""
    state, reached = repo.state, moved.reached
    names = target.branches.keys() | reached.branches.keys()
    failed = [name for name in names if reached.branches.get(name) != target.branches.get(name)]
    failed += ["HEAD"] if reached.commit != target.commit else []
    reason = "the sandbox clone could not be moved to it"
    error = SandgateError(reason, "try again")
    if moved.error:
        error = SandgateError(f"{reason}: {moved.error.cause}", moved.error.hint or error.hint)
    state.refused |= dict.fromkeys(failed, error.cause)
    state.block(error)
    branches = {name: tip for name, tip in agent.branches.items() if name not in state.refused}
    branches |= {name: tip for name, tip in state.agreed.branches.items() if name in state.refused}
    state.agreed = Refs(state.agreed.head if "HEAD" in state.refused else agent.head, branches)


def _move_agent(repo: AgentRepo, agent: Refs, target: Refs, one_way: dict[str, str]) -> None:
    assert repo.inside
    state = repo.state
    news = {name: tip for name, tip in target.tips.items() if agent.tips.get(name) != tip}
    repo.give(news | {name: tip for name, tip in one_way.items() if state.given.get(name) != tip})
    state.save()
    ref_store.assign(repo.inside, state.given, one_way)
    state.given = one_way
    moved = ref_store.move(repo.inside, repo.git, agent, target)
    state.agreed = moved.reached
    if moved.error and moved.error.lock:
        raise moved.error


def _bundled(git: HostGit, tips: list[str]) -> list[str]:
    """Beyond the first few, one commit holds them all as its parents."""
    if len(tips) <= _MOST_NAMED + 1:
        return tips
    bundle = objects.carrier(git, objects.tree_of(git, None), *tips[_MOST_NAMED:])
    return [*tips[:_MOST_NAMED], bundle]


def _reconcile(repo: AgentRepo, offer: Offer, host: Refs, one_way: dict[str, str]) -> None:
    git, state = repo.git, repo.state
    agent, work = _accepted(repo, offer)
    contains = functools.cache(functools.partial(objects.contains, git))
    plan = refs.reconcile(state.agreed, host, agent, contains)
    for name, tip in plan.overruled.items():
        saved = ref_store.keep(git, refs.SAVED, "yours", tip)
        state.notify(
            f"you and the agent both moved {printable(name.removeprefix(refs.HEADS))}; it follows"
            f" the agent, and your commit is kept in the sandbox clone as {saved}"
        )
    # A push looks for the ref of an amended HEAD, so those go first.
    heads = (state.agreed.commit, host.commit)
    replaced = sorted(objects.existing(git, plan.replaced), key=lambda tip: tip not in heads)
    ref_store.keep_all(git, refs.REPLACED, "tip", _bundled(git, replaced))
    state.save()

    repo.follow_files(work, host, agent, plan.target)
    if host != plan.target:
        moved = ref_store.move(git, git, host, plan.target)
        if moved.reached != plan.target:
            _held_back(repo, agent, plan.target, moved)
            return
    state.agreed = agent
    state.save()
    # Without its files, a commit of the user's would look to the agent like something to undo.
    can_follow = repo.inside and not state.damage and UNCOMMITTED not in state.refused
    if can_follow and (agent != plan.target or one_way != state.given):
        try:
            _move_agent(repo, agent, plan.target, one_way)
        except GitError as error:  # The agent's work has arrived all the same.
            state.lagging = [error.cause, error.hint]


def _wait_out(repo: AgentRepo, offer: Offer) -> None:
    """No branch or file moves during a rebase or the like, but the work is still copied."""
    state = repo.state
    if not _can_read_agent(repo):
        return
    state.refused = {}
    _take_extras(repo, offer)
    state.busy_tip = offer.busy_tip if offer.busy_tip in state.extras.values() else None
    if offer.work:
        state.refused |= repo.take({UNCOMMITTED: offer.work})
        if UNCOMMITTED not in state.refused:
            repo.keep_files(offer.work)


def _sync_once(repo: AgentRepo, *, thorough: bool) -> None:
    state = repo.state
    repo.recover()
    offer = repo.offer(thorough=thorough)
    host, one_way = ref_store.read(repo.git)
    ours = refs.under_way(os.listdir(repo.git.git_dir))
    state.busy = f"{offer.busy} in the sandbox" if offer.busy else ours and f"{ours} in its clone"
    state.damage = offer.damage
    if offer.survey:
        state.seen |= {k: v for k, v in offer.survey._asdict().items() if isinstance(v, list)}
    if _can_read_agent(repo):
        state.blocked, state.lagging = None, None
    if state.busy:
        _wait_out(repo, offer)
        return
    state.busy_tip = None
    agent_moved = offer.refs != state.agreed or offer.work != state.work
    # A stopped sandbox cannot follow, so the host's moves wait for its next start.
    files_lag = state.paused or state.unshown
    host_moved = repo.inside and (host != state.agreed or one_way != state.given or files_lag)
    if agent_moved or host_moved or state.refused:
        _reconcile(repo, offer, host, one_way)
    if thorough:
        _take_extras(repo, offer)
    if not state.damage:
        submodules.place(repo, one_way.get(ref_store.SUBMODULES))
        tracking.set_up(repo)
    if state.stale and repo.inside:
        state.stale = bool(repo.inside.attempt("read-tree", "--reset", "-i", "HEAD").code)


def sync(ws: Workspace, runner: Runner | None, *, thorough: bool = False) -> AgentRepo:
    """`thorough` also looks at the agent's stashes, index and other hiding places."""
    repo = open_agent_repo(ws, runner)
    state = repo.state
    last_sample = state.work
    try:
        _sync_once(repo, thorough=thorough)
        # Either of these leaves something that one more round puts right.
        sample_failed = repo.inside and list(state.refused) == [UNCOMMITTED] and not state.blocked
        if (not state.busy and not state.damage and checkout.recover(repo)) or sample_failed:
            _sync_once(repo, thorough=thorough)
        if thorough and repo.inside and repo.ws.form == "mirrored" and not state.damage:
            state.submodule_edits = submodules.edits(repo)
        housekeeping.tidy(repo, has_new_sample=state.work != last_sample)
    except OverLimit as error:
        state.refused = {EVERYTHING: error.cause}
    finally:
        state.save()
    return repo


def is_as_it_ended(repo: AgentRepo) -> bool:
    """Whether a mirrored sandbox ended in step with the clone, and the clone has not moved since."""
    state, ws = repo.state, repo.ws
    troubles = (state.refused, state.busy, state.damage, state.blocked, state.lagging)
    unfinished = (state.paused, state.unshown, checkout.interrupted(ws), repo.needs_survey())
    if any(troubles) or any(unfinished) or ws.paths.sending_journal.exists():
        return False
    return ref_store.read(repo.git) == (state.agreed, state.given)


def obstacle(repo: AgentRepo) -> SandgateError | None:
    """Why the clone does not show what the agent has, if it does not."""
    state, flag = repo.state, repo.ws.flag
    if state.damage:
        return Damaged(repo.ws, state.damage)
    reason = state.refused.get("HEAD") or state.refused.get(EVERYTHING)
    if reason and state.blocked:
        return SandgateError(*state.blocked)
    if reason:
        return SandgateError(
            f"the agent's latest commits were refused: {reason}",
            f"drop or repair them in `sandgate shell{flag}`, or run `sandgate recreate{flag}`",
        )
    return None


def require_settled(repo: AgentRepo, action: str) -> Refs:
    """Refuse unless the clone shows what the agent has. Returns the clone's refs."""
    state = repo.state
    if state.busy:
        where = f"; `sandgate shell{repo.ws.flag}` opens a shell inside" * state.agent_is_busy
        raise SandgateError(
            f"cannot {action} during a {state.busy}", f"finish or abort it first{where}"
        )
    if error := obstacle(repo):
        error.cause = f"cannot {action}: {error.cause}"
        raise error
    return ref_store.read(repo.git)[0]


def require_in_step(repo: AgentRepo, action: str) -> Refs:
    """Also refuse unless a running agent has all that the clone has."""
    host = require_settled(repo, action)
    if repo.inside and repo.state.lagging:
        cause, hint = repo.state.lagging
        raise SandgateError(f"cannot {action}: {cause}", hint)
    return host
