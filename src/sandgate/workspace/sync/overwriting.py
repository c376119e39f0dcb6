"""Sets the running agent's files and HEAD to what the user has asked for. The clone then follows."""

from __future__ import annotations

from collections.abc import Mapping

from sandgate.base.errors import SandgateError
from sandgate.base.filetree import ignored
from sandgate.base.text import list_briefly
from sandgate.git import index, objects, ref_store
from sandgate.git.commands import as_fields
from sandgate.git.objects import Change
from sandgate.git.refs import Refs
from sandgate.workspace.sync import agent_report, apply_plan, kept_files, saving, submodules
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.former_rules import is_ignore_file
from sandgate.workspace.sync.plan import Version, is_within, parents


def versions_for(repo: AgentRepo, tree: str) -> dict[str, Version]:
    """The version to write at each path, so that both sides end up with exactly `tree`."""
    changes = objects.changes(repo.git, repo.state.files.sample.tree, tree)
    settled = dict.fromkeys(repo.state.files.conflicts) | objects.entries_at(
        repo.git, tree, repo.state.files.conflicts
    )
    return settled | {change.path: change.new for change in changes}


def _change_rules(repo: AgentRepo, rules: list[Change]) -> set[str]:
    """Write changed .gitignore files in the sandbox, and return the paths that were refused.

    Files that only the old rules ignored would be taken for new work, so they are deleted. The ones
    that cannot be made again are first copied to the host.
    """
    if not rules:
        return set()
    assert repo.inside
    ws, inside = repo.ws, repo.inside
    stamps, before = agent_report.ignored_files(ws, inside), ignored.listed(repo.own_git.attempt)
    refused = apply_plan.write_inside(repo, rules)
    # A folder is listed whole if all its files are ignored, though no rule may name the folder.
    now = set(ignored.listed(repo.own_git.attempt))
    exposed = {path for path in before if not is_within(path, now)} - {
        f for p in now for f in parents(p)
    }
    if worth_keeping := [
        p for p in kept_files.not_made_by_setup(ws, stamps) if is_within(p, exposed)
    ]:
        folder = kept_files.copy_out(ws, inside, worth_keeping)
        repo.notify(
            f"{list_briefly(worth_keeping)} would no longer be ignored, and has moved to {folder}"
        )
    inside.shell("xargs -0r rm -rf --", stdin=as_fields(exposed))
    return refused


def files(
    repo: AgentRepo, versions: Mapping[str, Version], action: str, *, is_whole: bool = False
) -> None:
    """Write `versions` to the agent's files, which settles any conflict at those paths.

    Call it right after a sync, so that a checkpoint holds what is replaced. `is_whole` says that
    the whole tree is being replaced, so files that its new rules no longer ignore are removed too.
    """
    git, state = repo.git, repo.state
    if reason := state.branches.refused.get(UNCOMMITTED):
        raise SandgateError(
            f"cannot {action}: the agent's uncommitted files were refused: {reason}",
            f"remove or ignore the files at fault in `sandgate shell{repo.ws.flag}`",
        )
    agents = objects.entries_at(git, state.files.sample.tree, versions)
    due = [
        Change(path, agents.get(path), new)
        for path, new in versions.items()
        if agents.get(path) != new
    ]
    rules = [change for change in due if is_whole and is_ignore_file(change.path)]
    refused = _change_rules(repo, rules)
    others = [change for change in due if change not in rules and not objects.is_gitlink(change)]
    refused |= apply_plan.write_inside(repo, others)
    if any(objects.is_gitlink(change) for change in due):
        submodules.refill_inside(repo)
    # To settle a conflict, make the user's version the base. The next sync then sees only the
    # agent's side as changed, and copies its version to the clone.
    settled = [
        path for path in repo.state.files.conflicts if path in versions and path not in refused
    ]
    users = dict.fromkeys(settled) | objects.entries_at(git, state.files.clone, settled)
    repo.update_files(base=objects.edit_tree(git, state.files.base, users))
    repo.save()
    if refused:
        raise SandgateError(
            f"{action} could not write {list_briefly(sorted(refused))}, which changed meanwhile or has"
            " something in its way",
            "stop the agent, and try again",
        )


def head(repo: AgentRepo, branch: str, commit: str | None, action: str) -> None:
    """Point the agent's HEAD at `branch` and `commit`, and unstage everything on both sides.

    An empty `branch` detaches HEAD.
    """
    assert repo.inside
    agreed = repo.state.branches.agreed
    branches = {name: tip for name, tip in agreed.branches.items() if name != branch}
    target = Refs(branch or str(commit), branches | ({branch: commit} if branch and commit else {}))
    if commit:
        repo.give({"incoming": commit})
    moved = ref_store.move(repo.inside, repo.git, agreed, target)
    if moved.reached != target:
        cause = f"the agent's branch moved during the {action}"
        raise moved.error or SandgateError(cause, "stop the agent, and try again")
    repo.inside.run("read-tree", "--reset", "-i", commit or objects.tree_of(repo.git, None))
    host = ref_store.read(repo.git)[0]
    saving.users_staged_versions(repo, host, None)
    with index.editing(repo.git) as draft:
        draft.run("read-tree", "--reset", "-i", host.commit or objects.tree_of(repo.git, None))
