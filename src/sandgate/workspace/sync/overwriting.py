"""Sets the running agent's files and HEAD to what the user has asked for. The clone then follows."""

from __future__ import annotations

from collections.abc import Mapping

from sandgate.errors import SandgateError
from sandgate.git import index, objects, ref_store
from sandgate.git.objects import Change
from sandgate.git.refs import Refs
from sandgate.text import some
from sandgate.workspace.sync import carrying, saving
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.plan import Version


def to_reach(repo: AgentRepo, tree: str) -> dict[str, Version]:
    """What makes both sides hold just that tree."""
    changes = objects.changes(repo.git, repo.state.files.sample.tree, tree)
    settled = dict.fromkeys(repo.state.files.conflicts) | objects.entries_at(
        repo.git, tree, repo.state.files.conflicts
    )
    return settled | {change.path: change.new for change in changes}


def files(repo: AgentRepo, versions: Mapping[str, Version], action: str) -> None:
    """Right after a sync, whose checkpoints hold what this replaces. It settles their conflicts."""
    git, state = repo.git, repo.state
    if reason := state.branches.refused.get(UNCOMMITTED):
        raise SandgateError(
            f"cannot {action}: the agent's uncommitted files were refused: {reason}",
            f"remove or ignore the files at fault in `sandgate shell{repo.ws.flag}`",
        )
    agents = objects.entries_at(git, state.files.sample.tree, versions)
    every = (Change(path, agents.get(path), new) for path, new in versions.items())
    refused = carrying.write_inside(
        repo,
        [change for change in every if change.old != change.new and not objects.is_gitlink(change)],
    )
    # With the user's version as the base, the agent's is the only change.
    settled = [
        path for path in repo.state.files.conflicts if path in versions and path not in refused
    ]
    users = dict.fromkeys(settled) | objects.entries_at(git, state.files.clone, settled)
    repo.update_files(base=objects.edit_tree(git, state.files.base, users))
    repo.save()
    if refused:
        raise SandgateError(
            f"{action} could not write {some(sorted(refused))}, which changed meanwhile or has"
            " something in its way",
            "stop the agent, and try again",
        )


def head(repo: AgentRepo, branch: str, commit: str | None, action: str) -> None:
    """Neither side's index keeps anything staged. An empty `branch` detaches HEAD."""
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
