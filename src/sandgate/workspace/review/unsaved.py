"""What exists only in a workspace, and would be lost with it.

This is the one definition, for both forms. Work is any commit that the original lacks, any file
that differs from HEAD and that the project does not ignore, and whatever could not be read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sandgate.container_paths import TEMPORARY
from sandgate.errors import SandgateError
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.objects import GITLINK, Commit
from sandgate.survey import tree
from sandgate.text import count, printable, some
from sandgate.workspace.review import unpushed
from sandgate.workspace.sync import submodules
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.quarantine import NOT_HELD

UNRECOVERED = "unrecovered"


class Stranded(NamedTuple):
    """Work that no commit of the project can carry as it is."""

    kind: Literal["sync", "unreadable", "nested", "submodule", "outside", "staged"]
    text: str
    # Whether rebuilding the agent's side would destroy it.
    at_risk: bool = True


class Unsaved(NamedTuple):
    files: list[str]  # Every path in the tree that is not committed.
    stranded: list[Stranded]
    unreadable: list[str]
    apart: list[str]  # Folders that belong to other repositories.
    obeying: list[str]  # Folders of the clone in which the host's git would obey the agent.


def _within(path: str, folders: Iterable[str]) -> str | None:
    return next((folder for folder in folders if f"{path}/".startswith(f"{folder}/")), None)


def _of_sync(repo: AgentRepo) -> Iterator[Stranded]:
    state = repo.state
    refused = {name: why for name, why in state.refused.items() if name != "HEAD"} or state.refused
    # A commit that is named but not there cannot be lost any further.
    for name, why in sorted(refused.items(), key=lambda row: row[1] == NOT_HELD)[:5]:
        at_risk = why != NOT_HELD or name == UNCOMMITTED
        yield Stranded("sync", f"{printable(name)} (refused: {why})", at_risk)
    if state.busy:
        yield Stranded("sync", f"an unfinished {state.busy}")
    if state.damage:
        yield Stranded("sync", "whatever the agent's damaged git dir holds", at_risk=False)
    if not repo.inside and repo.needs_survey():
        yield Stranded("sync", "whatever the agent did after Sandgate's last look inside")
    if (repo.ws.tampered_git_dirs / UNRECOVERED).exists():
        text = f"commits that could not be recovered from {repo.ws.tampered_git_dirs}"
        yield Stranded("outside", text, at_risk=False)


def _staged_only(repo: AgentRepo) -> list[str]:
    """Paths whose staged content is neither committed nor in the working file."""
    git, staged = repo.git, repo.state.staged
    if not staged or not (changes := objects.changes(git, git.resolve(f"{staged}^"), staged)):
        return []
    paths = {change.path for change in changes if change.new and not objects.is_gitlink(change)}
    paths &= {change.path for change in objects.changes(git, git.resolve("HEAD"), staged)}
    if paths:
        paths &= {change.path for change in objects.changes(git, repo.files(), staged)}
    return sorted(paths)


def _unfilled(repo: AgentRepo, gitlinks: Iterable[str]) -> list[str]:
    """Those of the folders to which Sandgate gave no submodule's files."""
    gitlinks, commit = list(gitlinks), repo.state.filled.get("clone")
    files = objects.listing(repo.git, commit) if gitlinks and commit else {}
    filled = {_within(path, gitlinks) for path in files}
    return [folder for folder in gitlinks if folder not in filled]


def _nested_in_clone(repo: AgentRepo, repositories: list[str]) -> list[str]:
    """A bare repository is left out: git takes its files like any others."""
    clone = repo.ws.clone
    found = [folder for folder in repositories if os.path.lexists(clone / folder / ".git")]
    return [*found, *_unfilled(repo, tree.occupied(str(clone), index.gitlinks(repo.git)))]


def find(repo: AgentRepo) -> Unsaved:
    """All but the unpushed commits. It needs a thorough sync first."""
    seen, shared = repo.state.seen, repo.ws.form == "shared"
    changed, closed = repo.changed()
    obeying = tree.repositories(str(repo.ws.clone), bare=True)
    in_clone = _nested_in_clone(repo, obeying)
    inside = [*seen.get("nested", ()), *_unfilled(repo, seen.get("gitlinks", ()))]
    every = sorted({*in_clone, *inside})
    head = repo.git.resolve("HEAD") if every else None
    tracked = objects.listing(repo.git, head) if head else {}
    with_tracked_files = {
        _within(p, every) for p, entry in tracked.items() if entry.mode != GITLINK
    }
    apart = [folder for folder in every if folder not in with_tracked_files]

    def relative(name: str) -> list[str]:
        """What was in /tmp went when the sandbox stopped."""
        paths = (p for p in seen.get(name, ()) if repo.inside or not _within(p, TEMPORARY))
        return [path.removeprefix(f"{repo.ws.inside}/") for path in paths]

    dirty_worktrees = relative("dirty_worktrees")
    worktrees = {*dirty_worktrees, *relative("clean_worktrees")}
    missed = [path for path in seen.get("unreadable", ()) if not _within(path, apart)]
    closed = [path for path in closed if not _within(path, apart)]
    unreadable = sorted({*missed, *closed})
    files = {_within(path.rstrip("/"), apart) or path for path in changed}
    files |= {*unreadable, *(set(seen.get("unreadable", ())) & set(apart))}

    stranded = list(_of_sync(repo))
    nested = [folder for folder in every if folder not in worktrees]
    if unreadable:
        text = f"files that could not be read: {some(unreadable)}"
        stranded.append(Stranded("unreadable", text, at_risk=bool(missed)))
    if nested:
        at_risk = shared or not set(inside).isdisjoint(nested)
        stranded.append(Stranded("nested", f"nested repositories: {some(nested)}", at_risk))
    if edited := submodules.edits(repo):
        stranded.append(Stranded("submodule", f"edits in submodules: {some(edited)}"))
    if dirty_worktrees:
        text = f"uncommitted files in the agent's worktrees: {some(dirty_worktrees)}"
        stranded.append(Stranded("outside", text))
    if beside := relative("beside"):
        stranded.append(Stranded("outside", f"files beside the agent's tree: {some(beside)}"))
    if staged := _staged_only(repo):
        text = f"staged versions that the files no longer hold: {some(staged)}"
        stranded.append(Stranded("staged", text, at_risk=False))
    return Unsaved(sorted(files - worktrees), stranded, unreadable, apart, obeying)


def keep_staged(repo: AgentRepo, found: Unsaved) -> str | None:
    """Before the agent's index is replaced, put what only it holds under a ref."""
    if repo.state.staged and any(item.kind == "staged" for item in found.stranded):
        return ref_store.keep(repo.git, refs.SAVED, "staged", repo.state.staged)
    return None


def committable(repo: AgentRepo, found: Unsaved, action: str) -> str:
    """A tree of the working files that a commit can carry."""
    if reason := repo.state.refused.get(UNCOMMITTED):
        raise SandgateError(
            f"cannot {action}: the agent's uncommitted files were refused: {reason}",
            f"remove or ignore the files at fault in `sandgate shell{repo.ws.flag}`",
        )
    files = repo.files()
    changes = objects.changes(repo.git, repo.git.resolve("HEAD"), files)
    left_out = [*found.apart, *found.unreadable]
    committed = {change.path: change.old for change in changes if _within(change.path, left_out)}
    return objects.edit_tree(repo.git, files, committed)


def overlapping(paths: Iterable[str], folders: Iterable[str]) -> list[str]:
    """The folders that a checkout of `paths` would write into, or over."""
    paths = set(paths)
    parents = {path[:at] for path in paths for at, char in enumerate(path) if char == "/"}
    return [f for f in folders if f in parents or f in paths or _within(os.path.dirname(f), paths)]


def describe(commits: dict[str, list[Commit]], found: Unsaved) -> list[str]:
    """Everything that removing the workspace would destroy, a line for each kind."""
    lines = unpushed.describe(commits)
    if found.files:
        lines.append(f"{count(len(found.files), 'uncommitted file')}: {some(found.files, 10)}")
    return lines + [item.text for item in found.stranded]
