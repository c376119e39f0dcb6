"""Gives the agent's git what any clone has: an upstream for its branch, and origin/HEAD."""

from __future__ import annotations

from contextlib import suppress

from sandgate.base.errors import SandgateError
from sandgate.git import refs
from sandgate.workspace.sync.agent_repo import AgentRepo

# There is no remote, so the upstream is a ref of the same repository. One that the agent chose stays.
_SET_UP = """
git symbolic-ref refs/remotes/origin/HEAD "$3"
[ -n "$1" ] && [ "$(git config "branch.$1.remote" || echo .)" = . ] || exit 0
git config "branch.$1.remote" .
git config "branch.$1.merge" "$2"
git config "branch.$1.pushRemote" origin
"""


def set_up(repo: AgentRepo) -> None:
    given, agreed, base = repo.state.given, repo.state.branches.agreed, repo.ws.origin
    others = [name for name in given.refs if name.startswith(refs.ORIGIN) and name != base]
    wanted = [base, min(others, default=base)]
    if not repo.inside or base not in given.refs or given.tracking == wanted:
        return
    branch = agreed.head.removeprefix(refs.HEADS) if agreed.attached else ""
    repo.update(given=given.but(tracking=wanted))
    with suppress(SandgateError):  # The agent may have broken its config, and nothing needs this.
        repo.inside.shell(_SET_UP, branch, *wanted)
