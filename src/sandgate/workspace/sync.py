"""Keeps the clone's branches and the agent's in step. Callers hold the workspace's lock."""

from __future__ import annotations

import functools
import os

from sandgate.errors import SandgateError
from sandgate.text import printable
from sandgate.workspace import checkout, moves, objects, refs, restart, submodules
from sandgate.workspace.git import GitError, Runner
from sandgate.workspace.model import Workspace
from sandgate.workspace.offer import Offer
from sandgate.workspace.refs import Refs
from sandgate.workspace.side import UNCOMMITTED, AgentSide, Damaged

EXTRAS = "refs/sandgate/agent/"
EVERYTHING = "the agent's work"
STAGED = "staged files"


def side_of(ws: Workspace, runner: Runner | None) -> AgentSide:
    if not runner and (ws.host / restart.JOURNAL).exists():
        restart.finish(ws)
    ws = ws.reread()  # Its form may have changed while the caller waited for the lock.
    return restart.form_of(ws)(ws, runner)


def _can_read_agent(side: AgentSide) -> bool:
    return bool(side.inside) or side.ws.form == "shared"


def _accepted(side: AgentSide, offer: Offer) -> tuple[Refs, str | None]:
    """The offer, with each refused ref standing where it was last agreed."""
    state = side.state
    # HEAD goes first, since only so many tips get a close look.
    tips = {offer.refs.head: offer.refs.commit} if offer.refs.commit and offer.refs.attached else {}
    tips |= offer.refs.tips | ({UNCOMMITTED: offer.work} if offer.work else {})
    if _can_read_agent(side):
        state.refused = side.take(tips)
    branches = {
        name: tip
        for name, offered in offer.refs.branches.items()
        if (tip := state.agreed.branches.get(name) if name in state.refused else offered)
    }
    head = offer.refs.head
    if (head if offer.refs.attached else "HEAD") in state.refused:
        state.refused["HEAD"] = state.refused.get(head) or state.refused["HEAD"]
        head = state.agreed.head
    return Refs(head, branches), None if UNCOMMITTED in state.refused else offer.work


def _take_extras(side: AgentSide, offer: Offer) -> None:
    """Copy what hides outside the branches, so that it can be counted, and outlive the agent."""
    state = side.state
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
    refused = side.take(wanted | ({STAGED: staged} if staged else {}))
    state.refused |= refused
    state.extras = {name: tip for name, tip in wanted.items() if name not in refused}
    state.staged = None if STAGED in refused else staged
    pinned = {EXTRAS + tip: tip for tip in (*state.extras.values(), state.staged) if tip}
    moves.assign(side.git, moves.all_refs(side.git, EXTRAS), pinned)


def _held_back(side: AgentSide, agent: Refs, target: Refs, moved: moves.Moved) -> None:
    """The user moved a ref meanwhile, or it is locked, or this disk cannot hold its name."""
    state, reached = side.state, moved.reached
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


def _move_agent(side: AgentSide, agent: Refs, target: Refs, one_way: dict[str, str]) -> None:
    assert side.inside
    state = side.state
    news = {name: tip for name, tip in target.tips.items() if agent.tips.get(name) != tip}
    side.give(news | {name: tip for name, tip in one_way.items() if state.given.get(name) != tip})
    state.save()
    moves.assign(side.inside, state.given, one_way)
    state.given = one_way
    moved = moves.move(side.inside, side.git, agent, target)
    state.agreed = moved.reached
    if moved.error and moved.error.lock:
        raise moved.error


def _reconcile(side: AgentSide, offer: Offer, host: Refs, one_way: dict[str, str]) -> None:
    git, state = side.git, side.state
    agent, work = _accepted(side, offer)
    contains = functools.cache(functools.partial(objects.contains, git))
    plan = refs.reconcile(state.agreed, host, agent, contains)
    for name, tip in plan.overruled.items():
        saved = moves.keep(git, refs.SAVED, "yours", tip)
        state.notify(
            f"you and the agent both moved {printable(name.removeprefix(refs.HEADS))}; it follows"
            f" the agent, and your commit is kept in the sandbox clone as {saved}"
        )
    for tip in objects.existing(git, plan.replaced):
        moves.keep(git, refs.REPLACED, "tip", tip)
    state.save()

    side.follow_files(work, host, agent, plan.target)
    if host != plan.target:
        moved = moves.move(git, git, host, plan.target)
        if moved.reached != plan.target:
            _held_back(side, agent, plan.target, moved)
            return
    state.agreed = agent
    state.save()
    # Without its files, a commit of the user's would look to the agent like something to undo.
    can_follow = side.inside and not state.damage and UNCOMMITTED not in state.refused
    if can_follow and (agent != plan.target or one_way != state.given):
        try:
            _move_agent(side, agent, plan.target, one_way)
        except GitError as error:  # The agent's work has arrived all the same.
            state.lagging = [error.cause, error.hint]


def _wait_out(side: AgentSide, offer: Offer) -> None:
    """No branch or file moves during a rebase or the like, but the work is still copied."""
    state = side.state
    if not _can_read_agent(side):
        return
    state.refused = {}
    _take_extras(side, offer)
    state.busy_tip = offer.busy_tip if offer.busy_tip in state.extras.values() else None
    if offer.work:
        state.refused |= side.take({UNCOMMITTED: offer.work})
        if UNCOMMITTED not in state.refused:
            side.keep_files(offer.work)


def _sync_once(side: AgentSide, *, thorough: bool) -> None:
    state = side.state
    side.recover()
    offer = side.offer(thorough=thorough)
    host, one_way = moves.read(side.git)
    ours = refs.under_way(os.listdir(side.git.git_dir))
    state.busy = f"{offer.busy} in the sandbox" if offer.busy else ours and f"{ours} in its clone"
    state.damage = offer.damage
    if offer.survey:
        state.seen |= {k: v for k, v in offer.survey._asdict().items() if isinstance(v, list)}
    if _can_read_agent(side):
        state.blocked, state.lagging = None, None
    if state.busy:
        _wait_out(side, offer)
        return
    state.busy_tip = None
    agent_moved = offer.refs != state.agreed or offer.work != state.work
    # A stopped sandbox cannot follow, so the host's moves wait for its next start.
    files_lag = state.paused or state.unshown
    host_moved = side.inside and (host != state.agreed or one_way != state.given or files_lag)
    if agent_moved or host_moved or state.refused:
        _reconcile(side, offer, host, one_way)
    if thorough:
        _take_extras(side, offer)
    if not state.damage:
        submodules.place(side, one_way.get(moves.SUBMODULES))
    if state.stale and side.inside:
        state.stale = bool(side.inside.attempt("read-tree", "--reset", "-i", "HEAD").code)


def sync(ws: Workspace, runner: Runner | None, *, thorough: bool = False) -> AgentSide:
    """`thorough` also looks at the agent's stashes, index and other hiding places."""
    from sandgate.workspace.intake import OverLimit

    side = side_of(ws, runner)
    state = side.state
    try:
        _sync_once(side, thorough=thorough)
        # Either of these leaves something that one more round puts right.
        sample_failed = side.inside and list(state.refused) == [UNCOMMITTED] and not state.blocked
        if (not state.busy and not state.damage and checkout.recover(side)) or sample_failed:
            _sync_once(side, thorough=thorough)
        if thorough and side.inside and side.ws.form == "mirrored" and not state.damage:
            state.submodule_edits = submodules.edits(side)
    except OverLimit as error:
        state.refused = {EVERYTHING: error.cause}
    finally:
        state.save()
    return side


def obstacle(side: AgentSide) -> SandgateError | None:
    """Why the clone does not show what the agent has, if it does not."""
    state, flag = side.state, side.ws.flag
    if state.damage:
        return Damaged(side.ws, state.damage)
    reason = state.refused.get("HEAD") or state.refused.get(EVERYTHING)
    if reason and state.blocked:
        return SandgateError(*state.blocked)
    if reason:
        return SandgateError(
            f"the agent's latest commits were refused: {reason}",
            f"drop or repair them in `sandgate shell{flag}`, or run `sandgate recreate{flag}`",
        )
    return None


def require_settled(side: AgentSide, action: str) -> Refs:
    """Refuse unless the clone shows what the agent has. Returns the clone's refs."""
    state = side.state
    if state.busy:
        where = f"; `sandgate shell{side.ws.flag}` opens a shell inside" * state.agent_is_busy
        raise SandgateError(
            f"cannot {action} during a {state.busy}", f"finish or abort it first{where}"
        )
    if error := obstacle(side):
        error.cause = f"cannot {action}: {error.cause}"
        raise error
    return moves.read(side.git)[0]


def require_in_step(side: AgentSide, action: str) -> Refs:
    """Also refuse unless a running agent has all that the clone has."""
    host = require_settled(side, action)
    if side.inside and side.state.lagging:
        cause, hint = side.state.lagging
        raise SandgateError(f"cannot {action}: {cause}", hint)
    return host
