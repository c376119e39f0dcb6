"""Takes the agent's commits through the quarantine, and moves each side's branches."""

from __future__ import annotations

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.text import printable
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import GitError, HostGit
from sandgate.git.refs import Refs
from sandgate.workspace import authors
from sandgate.workspace.sync import private, safe_clone, saving
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.offer import Offer
from sandgate.workspace.sync.state import SyncFailure

EXTRAS = "refs/sandgate/agent/"
_STAGED = "staged files"
_MOST_NAMED = 5


def _take_and_guard(repo: AgentRepo, tips: dict[str, str]) -> dict[str, str]:
    refused, before = repo.take(tips), repo.state.branches
    taken = {tip for name, tip in tips.items() if name not in (*refused, UNCOMMITTED, _STAGED)}
    guarded = {*before.agreed.tips.values(), *before.extras.values()}
    safe_clone.guard_commits(repo, taken - guarded, guarded)
    known = {*guarded, *repo.state.stored.values()}
    authors.note(repo.ws, repo.git, taken - known, known)
    return refused


def accept(repo: AgentRepo, offered: Refs, work: str) -> Refs:
    """Take the agent's commits and its sample `work` through the quarantine.

    Returns the agent's refs, with each refused one put back to where both sides last agreed on it.
    """
    agreed = repo.state.branches.agreed
    # The quarantine measures the checkout of only the first few dozen tips. HEAD and the sample go
    # first, since their files are written to the clone.
    head_name = offered.head if offered.attached else "HEAD"
    first = {head_name: offered.commit, UNCOMMITTED: work}
    refused = _take_and_guard(repo, {n: tip for n, tip in first.items() if tip} | offered.tips)
    branches = {
        name: tip
        for name, new in offered.branches.items()
        if (tip := agreed.branches.get(name) if name in refused else new)
    }
    head = offered.head
    if head_name in refused:
        refused["HEAD"], head = refused[head_name], agreed.head
    repo.update_branches(refused=refused)
    return Refs(head, branches)


def take_extras(repo: AgentRepo, offer: Offer, staged: str | None) -> None:
    """Copy to the clone the agent's work that is on no branch, such as stashes and its index.

    That work can then be counted as unsaved, and survives the loss of the sandbox.
    """
    state, before = repo.state, repo.state.branches
    if offer.extras is None:
        return
    wanted = {name: tip for name, tip in offer.extras.items() if state.given.refs.get(name) != tip}
    if state.waiting:
        wanted |= offer.refs.tips
    # A ref that seems to be gone from a damaged git dir may only be unreadable, so it is kept.
    if offer.damage:
        wanted |= {tip[:7]: tip for tip in before.extras.values() if tip not in wanted.values()}
        staged = before.staged
    if (wanted, staged) == (before.extras, before.staged):
        return
    refused = _take_and_guard(repo, wanted | ({_STAGED: staged} if staged else {}))
    extras = {name: tip for name, tip in wanted.items() if name not in refused}
    staged = None if _STAGED in refused else staged
    repo.update_branches(refused=before.refused | refused, extras=extras, staged=staged)
    pinned = {EXTRAS + tip: tip for tip in (*extras.values(), staged) if tip}
    ref_store.assign(repo.git, ref_store.all_refs(repo.git, EXTRAS), pinned)


def _bundled(git: HostGit, tips: list[str]) -> list[str]:
    """Shorten a list of tips, by replacing all but the first few with one merge of them."""
    if len(tips) <= _MOST_NAMED + 1:
        return tips
    bundle = objects.carrier(git, objects.tree_of(git, None), *tips[_MOST_NAMED:])
    return [*tips[:_MOST_NAMED], bundle]


def keep_left_behind(repo: AgentRepo, host: Refs, moves: refs.RefPlan) -> None:
    """Keep refs in the clone to the commits that the planned moves would leave on no branch."""
    git = repo.git
    for name, tip in moves.overruled.items():
        saved = ref_store.keep(git, refs.SAVED, "yours", tip)
        repo.notify(
            f"you and the agent both moved {printable(name.removeprefix(refs.HEADS))}; it follows"
            f" the agent, and your commit is kept in the sandbox clone as {saved}"
        )
    # A push recognises an amended HEAD by a ref that points straight to it. Former HEADs therefore
    # go first, where they are not bundled with other tips.
    heads = (repo.state.branches.agreed.commit, host.commit)
    replaced = sorted(objects.existing(git, moves.replaced), key=lambda tip: tip not in heads)
    ref_store.keep_all(git, refs.REPLACED, "tip", _bundled(git, replaced))


def move_clone(repo: AgentRepo, host: Refs, agent: Refs, target: Refs) -> bool:
    """Move the clone's refs to `target`, and return whether all of them got there.

    A move fails if the user has moved the ref meanwhile, or if this disk cannot hold the ref's
    name.
    """
    moved = ref_store.Moved(target)
    if host != target:
        if host.commit != target.commit:
            saving.users_staged_versions(repo, host, target.commit)
        moved = ref_store.move(repo.git, repo.git, host, target)
    reached, before = moved.reached, repo.state.branches
    if reached == target:
        repo.update_branches(agreed=agent)
        return True
    names = target.branches.keys() | reached.branches.keys()
    failed = [name for name in names if reached.branches.get(name) != target.branches.get(name)]
    failed += ["HEAD"] if reached.commit != target.commit else []
    failure = SyncFailure("the sandbox clone could not be moved to it", "try again")
    if moved.error:
        failure = SyncFailure(
            f"{failure.cause}: {moved.error.cause}", moved.error.hint or failure.hint
        )
    refused = before.refused | dict.fromkeys(failed, failure.cause)
    branches = {name: tip for name, tip in agent.branches.items() if name not in refused}
    branches |= {name: tip for name, tip in before.agreed.branches.items() if name in refused}
    agreed = Refs(before.agreed.head if "HEAD" in refused else agent.head, branches)
    repo.update_branches(agreed=agreed, refused=refused, clone_failure=failure)
    return False


def move_agent(repo: AgentRepo, target: Refs, one_way: dict[str, str]) -> None:
    """Move the agent's branches to `target`, and give it the `one_way` refs, such as tags.

    A failure is recorded and not raised, since the agent's work has still reached the clone.
    """
    assert repo.inside
    agent, given = repo.state.branches.agreed, repo.state.given.refs
    if (agent, given) == (target, one_way):
        return
    new_tips = {name: tip for name, tip in target.tips.items() if agent.tips.get(name) != tip}
    new_one_way = {name: tip for name, tip in one_way.items() if given.get(name) != tip}
    tags = [tip for name, tip in new_one_way.items() if name.startswith("refs/tags/")]
    try:
        private.require_none_in(repo, [*new_tips.values(), *tags])
    except SandgateError as error:
        repo.update_branches(agent_failure=SyncFailure.of(error))
        return
    try:
        repo.give(new_tips | new_one_way)
        ref_store.assign(repo.inside, given, one_way)
        repo.update(given=repo.state.given.but(refs=one_way))
        moved = ref_store.move(repo.inside, repo.git, agent, target)
        repo.update_branches(agreed=moved.reached)
        if moved.error and moved.error.lock:
            raise moved.error
    except GitError as error:
        repo.update_branches(agent_failure=SyncFailure.of(error))


# The sandbox has no remote, so a branch's upstream is a ref of the same repository. If the agent
# has set another remote for the branch, its choice stays.
_SET_UPSTREAM = """
git symbolic-ref refs/remotes/origin/HEAD "$3"
[ -n "$1" ] && [ "$(git config "branch.$1.remote" || echo .)" = . ] || exit 0
git config "branch.$1.remote" .
git config "branch.$1.merge" "$2"
git config "branch.$1.pushRemote" origin
"""


def set_upstream(repo: AgentRepo) -> None:
    """Gives the agent's git what any clone has: an upstream for its branch, and origin/HEAD."""
    given, agreed, base = repo.state.given, repo.state.branches.agreed, repo.ws.origin
    others = [name for name in given.refs if name.startswith(refs.ORIGIN) and name != base]
    wanted = [base, min(others, default=base)]
    if not repo.inside or base not in given.refs or given.tracking == wanted:
        return
    branch = agreed.head.removeprefix(refs.HEADS) if agreed.attached else ""
    repo.update(given=given.but(tracking=wanted))
    # This can fail if the agent has broken its git config. The upstream is only a convenience.
    with logs.ignoring(SandgateError):
        repo.inside.shell(_SET_UPSTREAM, branch, *wanted)
