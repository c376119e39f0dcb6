"""`diff`: shows the work that the original lacks, committed or not.

It also compares two workspaces, or a workspace with one of its checkpoints.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from msgspec import Struct

from sandgate.base import process
from sandgate.base.errors import SandgateError, UsageError
from sandgate.git.commands import HostGit, as_lines, host_environment
from sandgate.operations.commits.named_paths import by_repository
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, visits
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import preview, status, unsaved
from sandgate.workspace.review.preview import FileStat
from sandgate.workspace.review.unsaved import Unsaved
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import rewind

_TOOL_SETTINGS = ("diff.tool", "diff.guitool", "difftool.", "merge.tool", "mergetool.")


class Part(Struct, frozen=True):
    committed: bool
    trees: tuple[str, str]
    files: list[FileStat]
    title: str = ""  # Replaces the usual heading, "Committed" or "Uncommitted".
    commits: Sequence[str] = ()  # The commits that made these changes.

    @property
    def heading(self) -> str:
        return f"# {self.title or ('Committed' if self.committed else 'Uncommitted')}"


class Diff(Struct, frozen=True):
    bridge: HostGit
    original: Original
    paths: list[str]
    parts: list[Part]  # Parts without changes are left out.
    prefix: str = ""  # For a member, what goes before its paths.

    def patch(self, part: Part) -> Iterator[str]:
        options = ("-r", "-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        prefixes = (f"--src-prefix=a/{self.prefix}", f"--dst-prefix=b/{self.prefix}")
        with process.scratch_file() as patch:
            self.bridge.run(
                "diff-tree", *options, *prefixes, *part.trees, "--", *self.paths, stdout=patch
            )
            patch.seek(0)
            for row in patch:
                yield row.decode(errors="backslashreplace").removesuffix("\n")

    def messages(self, part: Part) -> list[str]:
        """Each commit's author and whole message, oldest first."""
        if not part.commits:
            return []
        form = "--format=commit %h, by %an <%ae>%n%w(0,4,4)%B"
        options = ("--no-walk=unsorted", "--no-commit-header", form, "--stdin")
        listed = self.bridge.run("rev-list", *options, stdin=as_lines(part.commits))
        return listed.decode(errors="backslashreplace").split("\n")[:-1]

    def pager(self) -> str | None:
        return os.environ.get("GIT_PAGER") or self.original.git.optional("var", "GIT_PAGER")

    def open_tool(self, part: Part) -> None:
        """Show the part in the user's difftool.

        Git runs in the bridge, so the tool gets only copies of the files, and no git attribute that
        the agent wrote can choose the tool.
        """
        options = []
        for key, value in self.original.config.items():
            if key.startswith(_TOOL_SETTINGS):
                options += ["-c", f"{key}={value}"]
        empty_folder = self.bridge.git_dir / "empty"  # `git difftool` insists on a working tree.
        empty_folder.mkdir(exist_ok=True)
        argv = HostGit(self.bridge.git_dir, empty_folder).command(
            *options, "difftool", "--ignore-submodules=none", *part.trees, "--", *self.paths
        )
        if subprocess.run(argv, env=host_environment(), cwd=empty_folder, check=False).returncode:
            raise SandgateError(
                "git difftool failed", "set one with `git config --global diff.tool NAME`"
            )


class Trees(Struct, frozen=True):
    crossed: str  # The tree of the work that the original has too.
    head: str
    files: str
    commits: list[str]
    unsaved: Unsaved
    commit: str | None  # The commit whose tree `head` is.


def trees_of(context: Context, ws: Workspace, original: Original) -> Trees:
    visits.fetch_unsynced(ws, context.reporter)
    with locking.locked(ws, context.reporter) as running:
        repo = sync(ws, running, thorough=True)
        commit = repo.state.waiting_tip or repo.git.resolve("HEAD")
        trees = Trees(*preview.unpushed_range(repo, original), unsaved.find(repo), commit)
        for warning in status.warnings(repo, trees.unsaved):
            context.reporter.warn(ws.named(warning))
    return trees


def _named(ws: Workspace, paths: list[str]) -> list[tuple[Workspace, list[str], str]]:
    """Each repository that the paths are about, with its own paths and its prefix."""
    named = by_repository(ws, paths)
    chosen = (each for each in ws.repositories() if each.slug in named)
    return [(each, named[each.slug], "" if each is ws else each.prefix) for each in chosen]


def _between(git: HostGit, trees: tuple[str, str], paths: list[str], **more: Any) -> list[Part]:
    files = preview.diffstat(git, *trees, *paths)
    return [Part(trees=trees, files=files, **more)] if files else []


@contextmanager
def compare(
    context: Context, old: Workspace, new: Workspace, paths: list[str]
) -> Iterator[list[Diff]]:
    """Compare two workspaces' files as they are now, committed or not."""
    counterparts = {each.original: each for each in new.repositories()}
    if old.original != new.original or {e.original for e in old.repositories()} != {*counterparts}:
        raise UsageError("those workspaces are of different projects", "name two of one project")
    found = []
    with ExitStack() as bridges:
        for first, own_paths, prefix in _named(old, paths):
            original, second = Original.of(first), counterparts[first.original]
            before, after = (trees_of(context, ws, original) for ws in (first, second))
            is_committed = (before.head, after.head) == (before.files, after.files)
            title = f"From '{old.name}' to '{new.name}'"
            title += "" if is_committed else ", with uncommitted files"
            git = bridges.enter_context(bridge(first, original, second.git_dir / "objects"))
            trees = before.files, after.files
            parts = _between(git, trees, own_paths, committed=is_committed, title=title)
            found.append(Diff(git, original, own_paths, parts, prefix))
        yield found


@contextmanager
def since(
    context: Context, ws: Workspace, checkpoint: str, paths: list[str]
) -> Iterator[list[Diff]]:
    """Compare a checkpoint with the workspace's present files, committed or not."""
    found, title = [], f"Since checkpoint {checkpoint}"
    with ExitStack() as bridges:
        for each, own_paths, prefix in _named(ws, paths):
            original = Original.of(each)
            now = trees_of(context, each, original).files
            name = rewind.names_in_each(ws, checkpoint).get(each.slug, rewind.AGENT)
            with locking.locked(each, context.reporter) as running:
                then, _ = rewind.files_of(AgentRepo(each, running), name)
            git = bridges.enter_context(bridge(each, original))
            parts = _between(git, (then, now), own_paths, committed=False, title=title)
            found.append(Diff(git, original, own_paths, parts, prefix))
        yield found


@contextmanager
def diff(
    context: Context, ws: Workspace, paths: list[str]
) -> Iterator[tuple[list[Diff], list[Unsaved]]]:
    found, not_committed = [], []
    with ExitStack() as bridges:
        for each, own_paths, prefix in _named(ws, paths):
            original = Original.of(each)
            trees = trees_of(context, each, original)
            git = bridges.enter_context(bridge(each, original))
            # Committed and uncommitted work are shown apart. Otherwise an uncommitted edit could
            # mask a committed change, which a push would still land.
            commits = () if paths else trees.commits
            parts = [
                *_between(
                    git, (trees.crossed, trees.head), own_paths, committed=True, commits=commits
                ),
                *_between(git, (trees.head, trees.files), own_paths, committed=False),
            ]
            found.append(Diff(git, original, own_paths, parts, prefix))
            not_committed.append(trees.unsaved)
        yield found, not_committed
