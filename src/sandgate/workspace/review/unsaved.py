"""What exists only in a workspace, and would be lost with it.

Every command uses this one definition of unsaved work: any commit that the original lacks, any file
that differs from HEAD and that the project does not ignore, and whatever could not be read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from sandgate.base.container_paths import TEMPORARY
from sandgate.base.errors import SandgateError
from sandgate.base.filetree import tree
from sandgate.base.text import count, list_briefly, printable
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.objects import GITLINK, Commit
from sandgate.workspace.review import unpushed
from sandgate.workspace.sync import saving, submodules
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.quarantine import NOT_HELD
from sandgate.workspace.sync.state import UnsyncedReason

UNRECOVERED = "unrecovered"


class Stranded(Struct, frozen=True):
    """Work that no commit of the project can carry as it is."""

    kind: Literal["sync", "unreadable", "nested", "submodule", "outside", "staged", "yours"]
    text: str
    # Whether giving the sandbox a new volume or git dir would destroy this work.
    at_risk: bool = True


class Unsaved(Struct, frozen=True):
    files: list[str]  # Every path in the tree that is not committed.
    stranded: list[Stranded]
    unreadable: list[str]
    apart: list[str]  # Folders that belong to other repositories.


def _containing_folder(path: str, folders: Iterable[str]) -> str | None:
    return next((folder for folder in folders if f"{path}/".startswith(f"{folder}/")), None)


def refusals(repo: AgentRepo) -> dict[str, str]:
    """What the last sync refused, with the reasons.

    HEAD is listed only if nothing else is, since it usually repeats the entry for its branch.
    """
    refused = repo.state.branches.refused
    return {name: why for name, why in refused.items() if name != "HEAD"} or refused


def _stranded_by_sync(repo: AgentRepo) -> Iterator[Stranded]:
    state = repo.state
    refused = refusals(repo)
    # A ref whose commit the sandbox does not hold has nothing left to lose. Such refs come last,
    # and are not at risk.
    for name, why in sorted(refused.items(), key=lambda row: row[1] == NOT_HELD)[:5]:
        at_risk = why != NOT_HELD or name == UNCOMMITTED
        yield Stranded("sync", f"{printable(name)} (refused: {why})", at_risk)
    if state.waiting:
        yield Stranded("sync", f"an unfinished {state.waiting}")
    if state.damage:
        yield Stranded("sync", "whatever the agent's damaged git dir holds", at_risk=False)
    if not repo.inside and state.may_hold_more:
        yield Stranded("sync", "whatever the agent did after Sandgate's last look inside")
    if (repo.ws.tampered_git_dirs / UNRECOVERED).exists():
        text = f"commits that could not be recovered from {repo.ws.tampered_git_dirs}"
        yield Stranded("outside", text, at_risk=False)


def _staged_only(repo: AgentRepo) -> list[str]:
    """Paths whose staged content is neither committed nor in the working file."""
    git, staged = repo.git, repo.state.branches.staged
    if not staged or not (changes := objects.changes(git, git.resolve(f"{staged}^"), staged)):
        return []
    paths = {change.path for change in changes if change.new and not objects.is_gitlink(change)}
    paths &= {change.path for change in objects.changes(git, git.resolve("HEAD"), staged)}
    if paths:
        paths &= {change.path for change in objects.changes(git, repo.files(), staged)}
    return sorted(paths)


def _unfilled(repo: AgentRepo, gitlinks: Iterable[str]) -> list[str]:
    """The gitlinks' folders that Sandgate has not filled with a submodule's files."""
    gitlinks, commit = list(gitlinks), repo.state.submodules
    files = objects.listing(repo.git, commit) if gitlinks and commit else {}
    filled = {_containing_folder(path, gitlinks) for path in files}
    return [folder for folder in gitlinks if folder not in filled]


def _nested_in_clone(repo: AgentRepo) -> list[str]:
    clone = str(repo.ws.clone)
    return [
        *tree.repositories(clone),
        *_unfilled(repo, tree.occupied(clone, index.gitlinks(repo.git))),
    ]


def _only_in_clone(repo: AgentRepo, head: str | None) -> Iterator[Stranded]:
    """The user's own work that has not reached the sandbox."""
    files = repo.state.files
    kinds = {
        "your versions of files that conflict": files.conflicts,
        "files of yours that stay out of the sandbox": files.kept_apart(UnsyncedReason.PRIVATE),
        "files of yours that stand in place of the agent's": list(
            objects.entries_at(
                repo.git, files.clone, files.kept_apart(UnsyncedReason.BLOCKED_IN_CLONE)
            )
        ),
        "versions that you have only staged in the clone": [
            change.path for change in saving.only_staged(repo, head)
        ],
    }
    if repo.state.waiting and repo.state.waiting.side == "agent":
        edits = objects.changes(repo.git, files.base, files.clone)
        kinds["your edits that wait for the agent"] = [change.path for change in edits]
    for kind, paths in kinds.items():
        if paths:
            yield Stranded("yours", f"{kind}: {list_briefly(paths)}", at_risk=False)


def _uncommitted_paths(repo: AgentRepo, head: str | None) -> set[str]:
    state = repo.state
    # The last accepted sample may be older than HEAD, so it cannot be compared with HEAD.
    if UNCOMMITTED in state.branches.refused:
        changes = objects.changes(repo.git, state.files.sample.tree, state.files.merged)
    # The clone's HEAD does not follow during the agent's rebase or the like, so compare the sample
    # with its own parent.
    elif state.waiting and state.waiting.side == "agent":
        sample = state.files.sample
        changes = objects.changes(repo.git, repo.git.resolve(f"{sample.commit}^"), sample.tree)
    else:
        changes = objects.changes(repo.git, head, repo.files())
    return {*(change.path for change in changes), *state.files.conflicts}


def find(repo: AgentRepo) -> Unsaved:
    """Find all unsaved work except unpushed commits. It needs a thorough sync first."""
    survey, head = repo.state.survey, repo.git.resolve("HEAD")
    inside = [*survey.nested, *_unfilled(repo, survey.gitlinks)]
    every = sorted({*_nested_in_clone(repo), *inside})
    tracked = objects.listing(repo.git, head) if head and every else {}
    with_tracked_files = {
        _containing_folder(p, every) for p, entry in tracked.items() if entry.mode != GITLINK
    }
    apart = [folder for folder in every if folder not in with_tracked_files]

    def relative(found: list[str]) -> list[str]:
        """Make paths relative to the agent's tree.

        Paths in /tmp are left out if the sandbox has stopped, since their files are gone.
        """
        paths = (path for path in found if repo.inside or not _containing_folder(path, TEMPORARY))
        return [path.removeprefix(f"{repo.ws.inside}/") for path in paths]

    dirty_worktrees = relative(survey.dirty_worktrees)
    worktrees = {*dirty_worktrees, *relative(survey.clean_worktrees)}
    missed = repo.state.files.unreadable
    unreadable = sorted(path for path in missed if not _containing_folder(path, apart))
    files = {_containing_folder(path, apart) or path for path in _uncommitted_paths(repo, head)}
    files |= {*unreadable, *(set(missed) & set(apart))}

    stranded = [*_stranded_by_sync(repo), *_only_in_clone(repo, head)]
    nested = [folder for folder in every if folder not in worktrees]
    if unreadable:
        stranded.append(
            Stranded("unreadable", f"files that could not be read: {list_briefly(unreadable)}")
        )
    if nested:
        at_risk = not set(inside).isdisjoint(nested)
        stranded.append(Stranded("nested", f"nested repositories: {list_briefly(nested)}", at_risk))
    if edited := sorted({*survey.submodule_edits, *submodules.edits_in_clone(repo)}):
        text = f"edits in submodules: {list_briefly(edited)}"
        stranded.append(Stranded("submodule", text, at_risk=bool(survey.submodule_edits)))
    if dirty_worktrees:
        text = f"uncommitted files in the agent's worktrees: {list_briefly(dirty_worktrees)}"
        stranded.append(Stranded("outside", text))
    if beside := relative(survey.beside):
        stranded.append(
            Stranded("outside", f"files beside the agent's tree: {list_briefly(beside)}")
        )
    if staged := _staged_only(repo):
        text = f"staged versions that the files no longer hold: {list_briefly(staged)}"
        stranded.append(Stranded("staged", text, at_risk=False))
    return Unsaved(sorted(files - worktrees), stranded, unreadable, apart)


def keep_staged(repo: AgentRepo, found: Unsaved) -> str | None:
    """Before the agent's index is replaced, keep under a ref the versions that only it holds."""
    staged = repo.state.branches.staged
    if staged and any(item.kind == "staged" for item in found.stranded):
        return ref_store.keep(repo.git, refs.SAVED, "staged", staged)
    return None


def committable(repo: AgentRepo, found: Unsaved, action: str) -> str:
    """A tree of the working files that a commit can carry."""
    if reason := repo.state.branches.refused.get(UNCOMMITTED):
        raise SandgateError(
            f"cannot {action}: the agent's uncommitted files were refused: {reason}",
            f"remove or ignore the files at fault in `sandgate shell{repo.ws.flag}`",
        )
    files = repo.files()
    changes = objects.changes(repo.git, repo.git.resolve("HEAD"), files)
    left_out = [*found.apart, *found.unreadable]
    committed = {
        change.path: change.old for change in changes if _containing_folder(change.path, left_out)
    }
    return objects.edit_tree(repo.git, files, committed)


def overlapping(paths: Iterable[str], folders: Iterable[str]) -> list[str]:
    """The `folders` that a checkout of `paths` would write into, or replace."""
    paths = set(paths)
    parents = {path[:at] for path in paths for at, char in enumerate(path) if char == "/"}
    return [
        f
        for f in folders
        if f in parents or f in paths or _containing_folder(os.path.dirname(f), paths)
    ]


def describe(commits: dict[str, list[Commit]], found: Unsaved) -> list[str]:
    """Everything that removing the workspace would destroy, a line for each kind."""
    lines = unpushed.describe(commits)
    if found.files:
        lines.append(
            f"{count(len(found.files), 'uncommitted file')}: {list_briefly(found.files, 10)}"
        )
    return lines + [item.text for item in found.stranded]
