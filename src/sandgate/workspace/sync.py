"""Keeps the clone's branches and the agent's in step. Callers hold the workspace's lock."""

from __future__ import annotations

import functools
import os

from sandgate.errors import SandgateError
from sandgate.text import printable
from sandgate.workspace import lfs, moves, objects, refs, restart, submodules
from sandgate.workspace.git import Runner
from sandgate.workspace.model import Workspace
from sandgate.workspace.refs import Refs
from sandgate.workspace.side import UNCOMMITTED, AgentSide, Offer

EXTRAS = "refs/sandgate/agent/"
EVERYTHING = "the agent's work"


def side_of(ws: Workspace, runner: Runner | None) -> AgentSide:
    if not runner and (ws.host / restart.JOURNAL).exists():
        restart.finish(ws)
    if not (ws.clone / ".git" / "HEAD").exists():
        raise SandgateError(
            f"the sandbox clone at {ws.clone} is gone, or has lost its .git",
            f"put it back, or run `sandgate rm{ws.flag} --discard-work` and start again",
        )
    return restart.form_of(ws)(ws, runner)


def take(side: AgentSide, offer: Offer, tips: dict[str, str]) -> dict[str, str]:
    """Bring the agent's `tips` into the clone. Returns the refused names, with reasons."""
    from sandgate.workspace.intake import MAX_REFS, Inbox, OverLimit

    if len(tips) > MAX_REFS:
        raise OverLimit(f"{MAX_REFS:,} refs")
    inbox, known = Inbox(side.ws), side.known()
    first = [offer.refs.commit] if offer.refs.commit in tips.values() else []
    wanted = [tip for tip in (*first, *tips.values()) if tip]
    refused = inbox.take(wanted, known, functools.partial(side.fill, inbox))
    if offer.uses_lfs and (accepted := set(wanted) - set(refused) - set(known)):
        folder = lfs.folder_of(side.git.git_dir)
        for oid in lfs.referenced(side.git, objects.revisions(accepted, known)):
            if not (folder / lfs.place(oid)).exists() and (file := side.open_lfs(oid)):
                lfs.keep(file, oid, folder)
    return {name: refused[tip] for name, tip in tips.items() if tip in refused}


def _accepted(side: AgentSide, offer: Offer) -> tuple[Refs, str | None]:
    """The offer, with each refused ref standing where it was last agreed."""
    state = side.state
    tips = offer.refs.tips | ({UNCOMMITTED: offer.work} if offer.work else {})
    if side.inside or side.ws.form == "shared":
        state.refused = take(side, offer, tips)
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
    if offer.busy:
        wanted |= offer.refs.tips
    if wanted == state.extras:
        return
    refused = take(side, offer, wanted)
    state.refused |= refused
    state.extras = {name: tip for name, tip in wanted.items() if name not in refused}
    pinned = {EXTRAS + tip: tip for tip in state.extras.values()}
    moves.assign(side.git, moves.all_refs(side.git, EXTRAS), pinned)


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
    reached = host if host == plan.target else moves.move(git, git, host, plan.target)
    if reached != plan.target:
        # The user moved a ref meanwhile, or this disk cannot hold its name.
        for name in plan.target.branches.keys() | reached.branches.keys():
            if reached.branches.get(name) != plan.target.branches.get(name):
                state.refused[name] = "the sandbox clone could not be moved to it"
        if reached.commit != plan.target.commit:
            state.refused["HEAD"] = "the sandbox clone could not be moved to it"
        failed = state.refused.keys()
        branches = {n: t for n, t in agent.branches.items() if n not in failed}
        branches |= {n: t for n, t in state.agreed.branches.items() if n in failed}
        state.agreed = Refs(state.agreed.head if "HEAD" in failed else agent.head, branches)
        return
    state.agreed = agent
    state.save()
    if side.inside and (agent != plan.target or one_way != state.given):
        news = {n: t for n, t in plan.target.tips.items() if agent.tips.get(n) != t}
        side.give(news | {n: t for n, t in one_way.items() if state.given.get(n) != t})
        state.save()
        moves.assign(side.inside, state.given, one_way)
        state.given = one_way
        state.agreed = moves.move(side.inside, git, agent, plan.target)


def sync(ws: Workspace, runner: Runner | None, *, thorough: bool = False) -> AgentSide:
    """`thorough` also fetches the agent's stashes and other hiding places."""
    from sandgate.workspace.intake import OverLimit

    side = side_of(ws, runner)
    state = side.state
    try:
        offer = side.offer()
        host, one_way = moves.read(side.git)
        ours = refs.under_way(os.listdir(side.git.git_dir))
        state.busy = (
            f"{offer.busy} in the sandbox" if offer.busy else ours and f"{ours} in its clone"
        )
        agent_moved = offer.refs != state.agreed or offer.work != state.work
        # A stopped sandbox cannot follow, so the host's moves wait for its next start.
        host_moved = side.inside and (
            host != state.agreed or one_way != state.given or state.paused
        )
        if not state.busy and (agent_moved or host_moved or state.refused):
            _reconcile(side, offer, host, one_way)
        if not state.busy:
            submodules.place(side, one_way.get(moves.SUBMODULES))
        if state.stale and side.inside:
            state.stale = bool(side.inside.attempt("read-tree", "--reset", "-i", "HEAD").code)
        if thorough:
            _take_extras(side, offer)
            if side.inside and ws.form == "mirrored":
                state.submodule_edits = submodules.edits(side)
    except OverLimit as error:
        state.refused = {EVERYTHING: error.cause}
    finally:
        state.save()
    return side


def require_settled(side: AgentSide, action: str) -> Refs:
    """Refuse unless the clone shows what the agent has. Returns the clone's refs."""
    state = side.state
    if state.busy:
        raise SandgateError(
            f"cannot {action} during a {state.busy}",
            f"finish or abort it first; `sandgate shell{side.ws.flag}` opens a shell inside",
        )
    if reason := state.refused.get("HEAD") or state.refused.get(EVERYTHING):
        raise SandgateError(
            f"cannot {action}: the agent's latest commits were refused: {reason}",
            f"drop or repair them in `sandgate shell{side.ws.flag}`",
        )
    return moves.read(side.git)[0]
