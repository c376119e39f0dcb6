"""Puts a checkpoint back on both sides. Callers hold the workspace's lock."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from sandgate.base import signals
from sandgate.base.errors import UsageError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs
from sandgate.git import objects
from sandgate.git.objects import Change
from sandgate.workspace.checkpoints import notice
from sandgate.workspace.checkpoints.store import USERS_CAUSES, Checkpoint, Checkpoints
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import unsaved
from sandgate.workspace.sync import obstacles, overwriting, private, safe_clone, syncing
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.plan import Version, is_within, parents

# These names can be given in place of a checkpoint's id. Each stands for one side's present files,
# and settles conflicts in that side's favour.
MINE, AGENT = "mine", "agent"


class Rewinding(Struct, frozen=True):
    versions: dict[str, Version]
    checkpoint: Checkpoint | None
    moves_head: bool


def names_in_each(ws: Workspace, name: str) -> dict[str, str]:
    """What `name` stands for in each of the sandbox's repositories, by slug.

    One that has no checkpoint at all is left out.
    """
    repositories = ws.repositories()
    if name in (MINE, AGENT) or len(repositories) == 1:
        return {each.slug: name for each in repositories}
    project, _, own = name.rpartition(":")
    owner = next((each for each in repositories[1:] if each.original.name == project), ws)
    checkpoint = Checkpoints(owner).find(own if owner is not ws else name)
    then = {each.slug: Checkpoints(each).at_time(checkpoint.at) for each in repositories}
    return {slug: each.id for slug, each in (then | {owner.slug: checkpoint}).items() if each}


def files_of(repo: AgentRepo, name: str) -> tuple[str, Checkpoint | None]:
    """The tree that `name` stands for, made available in the clone, and its checkpoint if any."""
    if name in (MINE, AGENT):
        return repo.state.files.clone if name == MINE else repo.state.files.sample.tree, None
    checkpoints = Checkpoints(repo.ws)
    checkpoint = checkpoints.find(name)
    checkpoints.copy_to_clone(checkpoint.commit)
    return checkpoint.tree, checkpoint


def _chosen(
    repo: AgentRepo, tree: str, versions: dict[str, Version], paths: Sequence[str]
) -> dict[str, Version]:
    if not paths or "." in paths:
        return versions
    every = {*objects.listing(repo.git, tree), *objects.listing(repo.git, repo.files()), *versions}
    if unknown := [path for path in paths if not any(is_within(each, {path}) for each in every)]:
        raise UsageError(
            f"neither the checkpoint nor the sandbox has {list_briefly(unknown)}",
            "give each path from the repository's root",
        )
    return {path: version for path, version in versions.items() if is_within(path, paths)}


def _nested_repositories(repo: AgentRepo, versions: dict[str, Version]) -> set[str]:
    """The paths in `versions` that are nested repositories, whose files no checkpoint holds.

    Submodules are not included, since their files come from the original.
    """
    git, present = repo.git, objects.entries_at(repo.git, repo.state.files.sample.tree, versions)
    every = (Change(path, present.get(path), new) for path, new in versions.items())
    links = {change.path for change in every if objects.is_gitlink(change)}
    given = objects.listing(git, repo.state.submodules) if links and repo.state.submodules else {}
    return links - {folder for path in given for folder in parents(path)}


def prepare(repo: AgentRepo, name: str, paths: Sequence[str]) -> Rewinding:
    """Work out what a rewind to `name` would change. `repo` must have just been synced."""
    waiting = repo.state.waiting
    if not (paths and waiting and waiting.side == "agent"):
        obstacles.require_not_waiting(repo, "rewind")
    tree, checkpoint = files_of(repo, name)
    versions = overwriting.versions_for(repo, tree)
    if not checkpoint:
        versions = {path: versions[path] for path in repo.state.files.conflicts}
    versions = _chosen(repo, tree, versions, paths)
    hide = Globs(TransferHistory.load(repo.ws).hiding)
    is_agents = name == AGENT or (checkpoint and checkpoint.cause not in USERS_CAUSES)
    arriving = [Change(path, None, version) for path, version in versions.items()]
    left_out = set() if is_agents else private.private_paths(repo, arriving)
    # The checkpoint is older than the present `hide` rules.
    if checkpoint and checkpoint.branch is None:
        left_out |= {path for path in versions if path in hide}
    left_out |= _nested_repositories(repo, versions)
    versions = {path: version for path, version in versions.items() if path not in left_out}
    agreed = repo.state.branches.agreed
    moves_head = False
    if checkpoint and checkpoint.branch is not None and not paths and not repo.state.damage:
        then = checkpoint.branch or checkpoint.parent, checkpoint.parent
        moves_head = then != (agreed.head, agreed.commit)
    return Rewinding(versions, checkpoint, moves_head)


def save_present(repo: AgentRepo, name: str, at: float) -> str:
    """Make a checkpoint of the present files, and return its id.

    For a file in conflict, the checkpoint holds the version that the rewind is about to replace.
    """
    files, agreed, checkpoints = repo.state.files, repo.state.branches.agreed, Checkpoints(repo.ws)
    commit = files.sample.commit
    if name == AGENT:
        users = dict.fromkeys(files.conflicts) | objects.entries_at(
            repo.git, files.clone, files.conflicts
        )
        tree = objects.edit_tree(repo.git, files.sample.tree, users)
        commit = objects.carrier(repo.git, tree, agreed.commit)
    checkpoints.add(commit, agreed.head, "rewind", f"before the rewind to {name}", at)
    return checkpoints.newest_first[0].id


def make_way(repo: AgentRepo, planned: Rewinding, reporter: Reporter) -> None:
    """Do all that may refuse the rewind. No file changes yet."""
    checkpoint, agreed = planned.checkpoint, repo.state.branches.agreed
    if checkpoint and planned.moves_head:
        obstacles.require_in_step(repo, "rewind")
        if checkpoint.cause in USERS_CAUSES:
            private.require_none_in(repo, filter(None, [checkpoint.parent]))
        safe_clone.guard_commits(repo, filter(None, [checkpoint.parent]), agreed.tips.values())
        if staged := unsaved.keep_staged(repo, unsaved.find(repo)):
            reporter.note(f"what was only staged is kept in the sandbox clone as {staged}")


def rewind(repo: AgentRepo, planned: Rewinding, *, is_whole: bool, tells_agent: bool) -> None:
    """Put the files back, after `make_way` and `save_present`. The sandbox must be running."""
    ws, checkpoint = repo.ws, planned.checkpoint
    with signals.deferred():
        overwriting.files(repo, planned.versions, "rewind", is_whole=bool(checkpoint and is_whole))
        if checkpoint and planned.moves_head:
            overwriting.head(repo, checkpoint.branch or "", checkpoint.parent, "rewind")
        if tells_agent and (planned.versions or planned.moves_head):
            head = checkpoint.parent if checkpoint and planned.moves_head else None
            changed = [ws.prefix + path for path in sorted(planned.versions)]
            if ws.lead and head:
                changed, head = [*changed, f"the HEAD of {ws.prefix}"], None
            notice.leave(ws.sandbox, changed, head)
    syncing.run(repo, thorough=True)
