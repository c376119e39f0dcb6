"""Removes the files that are unsafe to open from a clone whose files were never checked.

Those are an adopted clone, and a clone from an earlier release.
"""

from __future__ import annotations

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from sandgate.base import logs
from sandgate.base.filetree import tree
from sandgate.base.filetree.folder import Folder
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.git import objects
from sandgate.git.objects import GITLINK, Change
from sandgate.workspace import hazards
from sandgate.workspace.sync import kept_files, safe_clone
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles, ignored_among
from sandgate.workspace.sync.plan import is_within, parents
from sandgate.workspace.untrusted import remove_tree


def _is_unsafe(clone: Path, path: str) -> bool:
    file = clone / path
    if hazards.is_setting(path):
        return True
    if file.is_symlink():
        has_unsafe_name = hazards.is_named_head(path) or hazards.may_hold_settings(path)
        return has_unsafe_name or not hazards.link_destination(path, os.readlink(file))
    start = Folder(clone).read(path, hazards.LONGEST_HEAD) if hazards.is_named_head(path) else ""
    return hazards.is_valid_head(os.fsencode(start))


def _unsafe_unlisted_paths(repo: AgentRepo, files: str) -> Iterator[str]:
    """The unsafe paths that git does not list: nested repositories, and unsafe ignored files.

    `files` is the tree of the files that git does list.
    """
    clone = repo.ws.clone
    known = {
        path for path, each in objects.listing(repo.git, files).items() if each.mode != GITLINK
    }
    if repo.state.submodules:
        known |= objects.listing(repo.git, repo.state.submodules).keys()
    folders = {folder for path in known for folder in parents(path)}
    nested = tree.repositories(str(clone), everywhere=True)
    stays = folders | ignored_among(repo.git, nested)
    yield from (f"{folder}/.git" if folder in stays else folder for folder in nested)
    for parent, inner, names in os.walk(clone):
        links = [name for name in inner if os.path.islink(f"{parent}/{name}")]
        inner[:] = [name for name in inner if name != ".git"]
        prefix = "" if parent == str(clone) else f"{os.path.relpath(parent, clone)}/"
        paths = (prefix + name for name in (*names, *links))
        yield from (path for path in paths if path not in known and _is_unsafe(clone, path))


def _set_aside(repo: AgentRepo, paths: list[str], reporter: Reporter) -> None:
    """Move `paths` out of the clone into a tar archive.

    In a plain folder they would be as unsafe to open as they were in the clone.
    """
    clone, every = repo.ws.clone, set(paths)
    outermost = sorted(path for path in every if not is_within(os.path.dirname(path), every))
    if not (present := [path for path in outermost if os.path.lexists(clone / path)]):
        return
    file = kept_files.new_folder(repo.ws) / "unsafe-to-open.tar"
    with tarfile.open(file, "w") as archive:
        for path in present:
            archive.add(clone / path, path)
    for path in present:
        remove_tree(clone / path)
        with logs.ignoring(OSError):
            os.removedirs((clone / path).parent)
    reporter.warn(
        f"moved what is unsafe to open from the sandbox clone to {file}: {list_briefly(present)}"
    )


def make_safe(repo: AgentRepo, reporter: Reporter, *, with_ignored: bool) -> None:
    """Set the agent's unsafe files aside, and put the original's versions in their places.

    `with_ignored` also covers ignored files and nested repositories. It is safe to repeat.
    """
    git, clone = repo.git, CloneFiles(repo.git)
    given, base = git.resolve(repo.ws.origin), repo.state.files.base
    files = clone.snapshot(base)
    unsafe = safe_clone.unsafe(repo, objects.changes(git, given, base))
    edits = objects.changes(git, base, files)
    users = {change.path for change in edits if change.new}
    safe_clone.note_users_versions(repo, edits)
    paths = [path for path in unsafe if path not in users]
    further = list(_unsafe_unlisted_paths(repo, files)) if with_ignored else []
    _set_aside(repo, [*paths, *further], reporter)

    originals = objects.entries_at(git, given, paths)
    clone.write([Change(path, None, entry) for path, entry in originals.items()])
    replaced = dict.fromkeys([*paths, *further]) | originals
    clone.record(replaced)
    base = objects.edit_tree(
        git, base, dict.fromkeys(unsafe) | objects.entries_at(git, given, unsafe)
    )
    repo.update_files(base=base, clone=base)
    safe_clone.guard_all_commits(repo)
    repo.save()
