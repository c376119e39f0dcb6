"""Remembers the clone's earlier ignore rules, so that a file they ignored stays out of the sandbox.

Otherwise the agent could get a file of the user's by changing a .gitignore, or by making a branch
that lacks the rule. Only the user's own edit of a .gitignore lifts a rule.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import LINK
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import ignored_among
from sandgate.workspace.untrusted import remove_tree

# Only this many of the oldest sets of rules are kept, and as many of the newest. Each set costs a
# call of git whenever the user has new files.
_KEPT_AT_EACH_END = 25


def is_ignore_file(path: str) -> bool:
    return os.path.basename(path).casefold() == ".gitignore"


def _rule_folders(repo: AgentRepo) -> list[Path]:
    """The folders that each hold one remembered set of ignore files, oldest first."""
    folders = repo.ws.paths.former_ignore_rules.glob("[0-9a-f]*")
    return sorted(folders, key=lambda folder: folder.stat().st_mtime_ns)


def remember(repo: AgentRepo, tree: str) -> None:
    """Save the .gitignore files in `tree`, a tree of the clone's files, in a separate folder."""
    git, listed = repo.git, objects.listing(repo.git, tree).items()
    rules = {path: entry for path, entry in listed if is_ignore_file(path) and entry.mode != LINK}
    name = objects.edit_tree(git, objects.tree_of(git, None), rules)
    folder, draft = (repo.ws.paths.former_ignore_rules / each for each in (name, "new"))
    if folder.exists():
        return
    remove_tree(draft)
    draft.mkdir(parents=True)
    contents = dict(objects.contents(git, {entry.id for entry in rules.values()}))
    for path, entry in rules.items():
        (draft / path).parent.mkdir(parents=True, exist_ok=True)
        (draft / path).write_bytes(contents[entry.id])
    draft.rename(folder)
    for old in _rule_folders(repo)[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]:
        remove_tree(old)


def ignoring(repo: AgentRepo, paths: Collection[str]) -> set[str]:
    trees = (HostGit(repo.git.git_dir, folder) for folder in _rule_folders(repo))
    return {path for git in trees for path in ignored_among(git, paths)}
