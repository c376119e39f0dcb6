"""Snapshots: what a sandbox gets instead of a history that holds a hidden path.

Filtering the history could leak a secret under an earlier file name or in a commit message. A
snapshot is the tree of a tip without the hidden entries. At a push, each of the sandbox's commits
is rewritten with the hidden entries put back, and the result is called its true commit.
"""

from __future__ import annotations

from collections.abc import Collection

from sandgate.base.errors import SandgateError
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import TreeEntry
from sandgate.workspace.history import TransferHistory

_MESSAGE = b"Snapshot of the original repository\n"


def without_hidden(bridge: HostGit, commit: str, hide: Globs, outside: Collection[str] = ()) -> str:
    paths = objects.listing(bridge, commit)
    hidden = dict.fromkeys(path for path in paths if path in outside or path in hide)
    return objects.edit_tree(bridge, objects.tree_of(bridge, commit), hidden)


def make_snapshot(
    bridge: HostGit, history: TransferHistory, tip: str, hide: Globs, outside: Collection[str]
) -> str:
    """The sandbox commit that stands for the original's `tip`. It also lacks the paths `outside`."""
    tree = without_hidden(bridge, tip, hide, outside)
    present = set(objects.existing(bridge, [*history.true, *history.true.values()]))
    sandbox_id_of = {
        true: own for own, true in history.true.items() if own in present and true in present
    }
    if tip in sandbox_id_of and objects.tree_of(bridge, sandbox_id_of[tip]) == tree:
        return sandbox_id_of[tip]
    beyond = {commit.id for commit in objects.commits(bridge, sandbox_id_of, [tip])}
    parents = [own for true, own in sandbox_id_of.items() if true not in beyond]
    if len(parents) > 1:
        parents = bridge.lines("merge-base", "--independent", *parents[-500:])
    # Using the true commit's date keeps git's walks in order. It also gives different snapshots to
    # two tips that differ only in hidden files.
    date = bridge.text("log", "-1", "--format=@%ct +0000", tip)
    dated = bridge.using(**objects.CARRIER | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})
    snapshot = objects.commit_tree(dated, tree, parents, _MESSAGE)
    history.true.pop(snapshot, None)
    history.true[snapshot] = tip
    history.snapshots = [*(known for known in history.snapshots if known != snapshot), snapshot]
    return snapshot


def make_true_commits(
    bridge: HostGit, history: TransferHistory, tip: str, present: set[str]
) -> None:
    """Make and record a true commit for the sandbox's `tip`, and for each of its ancestors.

    `present` are the true commits that the original already has, which are not made again.
    """
    done = [own for own, true in history.true.items() if true in present]
    rank = {snapshot: number for number, snapshot in enumerate(history.snapshots)}

    def newest_snapshot(commit: str) -> int:
        newer = {c.id for c in objects.commits(bridge, rank, [commit])}
        return max((number for known, number in rank.items() if known not in newer), default=-1)

    def hidden_entries(commit: str) -> dict[str, TreeEntry]:
        found = objects.changes(bridge, commit, history.true_id(commit))
        return {change.path: change.new for change in found if change.new}

    for commit in objects.commits(bridge, [tip], done):
        # A merge takes its hidden files from the parent that descends from the newest snapshot.
        parents = commit.parents
        source_parent = (
            max(parents, key=newest_snapshot) if len(parents) > 1 else next(iter(parents), None)
        )
        hidden = hidden_entries(source_parent) if source_parent else {}
        tree = objects.edit_tree(bridge, commit.tree, hidden)
        # Anything but an addition means that the commit put something in a hidden file's place.
        if clashes := [c.path for c in objects.changes(bridge, commit.tree, tree) if c.old]:
            raise writes_hidden(clashes)
        history.true[commit.id] = objects.rewrite(
            bridge, commit, tree, map(history.true_id, parents)
        )


def writes_hidden(paths: list[str]) -> SandgateError:
    return SandgateError(
        f"the sandbox's commits write a hidden path, or one outside your sparse checkout:"
        f" {list_briefly(sorted(set(paths)))}",
        "have the agent take it out of those commits (amend or rebase), then push again",
    )
