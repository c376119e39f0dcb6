"""Turns what the last sync could not do into errors, for commands that need a complete sync."""

from __future__ import annotations

from sandgate.base.errors import SandgateError
from sandgate.git import ref_store
from sandgate.git.refs import Refs
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import EVERYTHING, AgentRepo


def damage_error(ws: Workspace, how: str) -> SandgateError:
    return SandgateError(
        f"the agent's git dir is damaged: {how}",
        f"`sandgate recreate{ws.flag}` repairs it, and keeps the commits and files",
    )


def obstacle(repo: AgentRepo) -> SandgateError | None:
    """Why the clone does not show what the agent has, if it does not."""
    state, flag = repo.state, repo.ws.flag
    if state.damage:
        return damage_error(repo.ws, state.damage)
    reason = state.branches.refused.get("HEAD") or state.branches.refused.get(EVERYTHING)
    if reason and state.branches.clone_failure:
        return state.branches.clone_failure.as_error()
    if reason:
        return SandgateError(
            f"the agent's latest commits were refused: {reason}",
            f"drop or repair them in `sandgate shell{flag}`, or run `sandgate recreate{flag}`",
        )
    return None


def require_not_waiting(repo: AgentRepo, action: str) -> None:
    if waiting := repo.state.waiting:
        hint = "finish or abort it first"
        if waiting.side == "agent":
            hint += f"; `sandgate shell{repo.ws.flag}` opens a shell inside"
        raise SandgateError(f"cannot {action} during a {waiting}", hint)


def require_settled(repo: AgentRepo, action: str) -> Refs:
    """Refuse unless the clone shows what the agent has. Returns the clone's refs."""
    require_not_waiting(repo, action)
    if error := obstacle(repo):
        error.cause = f"cannot {action}: {error.cause}"
        raise error
    return ref_store.read(repo.git)[0]


def require_in_step(repo: AgentRepo, action: str) -> Refs:
    """Like `require_settled`, but also refuse if a running agent lacks the clone's commits."""
    host, failure = require_settled(repo, action), repo.state.branches.agent_failure
    if repo.inside and failure:
        raise SandgateError(f"cannot {action}: {failure.cause}", failure.hint)
    return host
