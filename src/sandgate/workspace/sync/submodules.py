"""Provides submodules as plain files from the user's checkouts. The sandbox cannot fetch them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs, exactly
from sandgate.git import objects, packs, ref_store
from sandgate.git.commands import HostGit, InsideGit
from sandgate.git.objects import GITLINK, Change, TreeEntry
from sandgate.workspace import secret_files
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.agent_repo import AgentRepo


def host_copy(root: Path, path: str, commit: str) -> Original | None:
    """The user's checkout of a submodule, if it has this commit."""
    folder = root / path
    if folder.resolve() != folder or not (folder / ".git").exists():
        return None
    try:
        copy = Original(folder)
    except SandgateError:
        return None
    return copy if copy.path == folder and copy.git.resolve(f"{commit}^{{commit}}") else None


def _collect(
    root: Path, git: HostGit, commit: str, prefix: str
) -> Iterator[tuple[str, Original | None, dict[str, TreeEntry]]]:
    for path, entry in objects.listing(git, commit).items():
        if entry.mode != GITLINK:
            continue
        copy = host_copy(root, path, entry.id)
        files = objects.listing(copy.git, entry.id) if copy else {}
        yield prefix + path, copy, {p: e for p, e in files.items() if e.mode != GITLINK}
        if copy:
            yield from _collect(copy.path, copy.git, entry.id, f"{prefix}{path}/")


def gather(
    ws: Workspace, original: Original, tip: str, patterns: Sequence[str], reporter: Reporter
) -> None:
    """Put every submodule's files, less hidden ones, into one commit of the clone."""
    git = clone_git(ws)
    if not original.git.resolve(f"{tip}:.gitmodules") and not git.resolve(ref_store.SUBMODULES):
        return
    entries: dict[str, TreeEntry] = {}
    absent = []
    for folder, copy, files in _collect(original.path, original.git, tip, ""):
        if not copy:
            absent.append(folder)
            continue
        written = [Change(f"{folder}/{path}", None, entry) for path, entry in files.items()]
        secret = secret_files.to_hide(ws, copy.git, written, patterns, reporter)
        hide = Globs([*map(exactly, secret), *patterns])
        shown = {
            f"{folder}/{path}": entry
            for path, entry in files.items()
            if path not in hide and f"{folder}/{path}" not in hide
        }
        blobs = {entry.id for entry in shown.values()}
        if new := blobs - set(objects.existing(git, blobs)):
            wanted = objects.revisions(new)
            packs.pack_into(copy.git, copy.objects, git.git_dir / "objects", wanted)
        entries |= shown
    if absent:
        reporter.warn(
            f"these submodules stay empty, as the original has not fetched them: {list_briefly(absent)};"
            " run `git submodule update --init --recursive` there, then `agent-pull`"
        )
    tree = objects.edit_tree(git, objects.tree_of(git, None), entries)
    git.run("update-ref", ref_store.SUBMODULES, objects.carrier(git, tree))


def _with_submodule_index(git: HostGit | InsideGit, commit: str) -> HostGit | InsideGit:
    """Git on an index that holds only the submodules' files."""
    git = git.using(GIT_INDEX_FILE=".git/sandgate-submodules")
    git.run("read-tree", "--reset", "-i", commit)
    git.attempt("update-index", "-q", "--refresh")
    return git


def _write(repo: AgentRepo, git: HostGit | InsideGit, side: str, old: str | None, new: str) -> bool:
    """Update one side's submodule files from `old` to `new`, and return whether that worked.

    It fails rather than overwrite an edited file.
    """
    old = old or objects.tree_of(repo.git, None)
    result = _with_submodule_index(git, old).attempt("read-tree", "-m", "-u", old, new)
    if result.code:
        repo.notify(f"submodule files were edited, so not updated: {result.message}")
    else:
        repo.git.run("update-ref", f"{ref_store.SUBMODULES}-{side}", new)
    return not result.code


def place(repo: AgentRepo, wanted: str | None) -> None:
    """Write the submodules' files in the commit `wanted` to each side that lacks them."""
    if not wanted:
        return
    in_clone, inside = repo.state.submodules, repo.state.given.submodules
    if in_clone != wanted and _write(repo, repo.git, "clone", in_clone, wanted):
        repo.update(submodules=wanted)
    if repo.inside and inside != wanted:
        repo.give({ref_store.SUBMODULES: wanted, "filled": inside or wanted})
        if _write(repo, repo.inside, "agent", inside, wanted):
            repo.update(given=repo.state.given.but(submodules=wanted))


def refill_inside(repo: AgentRepo) -> None:
    """Write again any files of submodules that the agent has deleted."""
    if repo.inside and repo.state.given.submodules:
        _with_submodule_index(repo.inside, repo.state.given.submodules).attempt(
            "checkout-index", "-a", "-q"
        )


def _edits(repo: AgentRepo, git: HostGit | InsideGit, commit: str | None) -> list[str]:
    """Changed and new files in submodules' folders, which no commit of the project carries."""
    if not commit:
        return []
    tree = objects.listing(repo.git, repo.git.resolve("HEAD") or commit)
    files = objects.listing(repo.git, commit)
    links = [path for path, entry in tree.items() if entry.mode == GITLINK]
    folders = [link for link in links if any(path.startswith(f"{link}/") for path in files)]
    if not folders:
        return []
    options = ("-z", "-m", "-o", "--exclude-standard")
    return _with_submodule_index(git, commit).fields("ls-files", *options, "--", *folders)


def edits_inside(repo: AgentRepo) -> list[str]:
    assert repo.inside
    return _edits(repo, repo.inside, repo.state.given.submodules)


def edits_in_clone(repo: AgentRepo) -> list[str]:
    return _edits(repo, repo.git, repo.state.submodules)
