"""`diff`: shows the work that the original lacks, committed or not.

It also compares two workspaces, or a workspace with one of its checkpoints.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from sandgate.base import process
from sandgate.base.errors import SandgateError, UsageError
from sandgate.git.commands import HostGit, as_lines, host_environment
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

    def patch(self, part: Part) -> Iterator[str]:
        options = ("-r", "-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        with process.scratch_file() as patch:
            self.bridge.run("diff-tree", *options, *part.trees, "--", *self.paths, stdout=patch)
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
            context.reporter.warn(warning)
    return trees


@contextmanager
def compare(context: Context, old: Workspace, new: Workspace, paths: list[str]) -> Iterator[Diff]:
    """Compare two workspaces' files as they are now, committed or not."""
    if old.original != new.original:
        raise UsageError("those workspaces are of different projects", "name two of one project")
    original = Original.of(old)
    before, after = (trees_of(context, ws, original) for ws in (old, new))
    is_committed = (before.head, after.head) == (before.files, after.files)
    title = f"From '{old.name}' to '{new.name}'{'' if is_committed else ', with uncommitted files'}"
    with bridge(old, original, new.git_dir / "objects") as git:
        files = preview.diffstat(git, before.files, after.files, *paths)
        part = Part(is_committed, (before.files, after.files), files, title)
        yield Diff(git, original, paths, [part] if files else [])


@contextmanager
def since(context: Context, ws: Workspace, checkpoint: str, paths: list[str]) -> Iterator[Diff]:
    """Compare a checkpoint with the workspace's present files, committed or not."""
    original = Original.of(ws)
    now = trees_of(context, ws, original).files
    with locking.locked(ws, context.reporter) as running:
        then, _ = rewind.files_of(AgentRepo(ws, running), checkpoint)
    with bridge(ws, original) as git:
        files = preview.diffstat(git, then, now, *paths)
        part = Part(False, (then, now), files, f"Since checkpoint {checkpoint}")
        yield Diff(git, original, paths, [part] if files else [])


@contextmanager
def diff(context: Context, ws: Workspace, paths: list[str]) -> Iterator[tuple[Diff, Unsaved]]:
    original = Original.of(ws)
    trees = trees_of(context, ws, original)
    with bridge(ws, original) as git:
        # Committed and uncommitted work are shown apart. Otherwise an uncommitted edit could mask a
        # committed change, which a push would still land.
        parts = [
            Part(
                True,
                (trees.crossed, trees.head),
                preview.diffstat(git, trees.crossed, trees.head, *paths),
                commits=() if paths else trees.commits,
            ),
            Part(
                False,
                (trees.head, trees.files),
                preview.diffstat(git, trees.head, trees.files, *paths),
            ),
        ]
        yield Diff(git, original, paths, [part for part in parts if part.files]), trees.unsaved
